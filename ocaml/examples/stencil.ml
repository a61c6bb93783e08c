(* One step of heat diffusion, as a 5-point stencil in the kernel language. *)

module K = Nx_array_kernel

let step =
  let open K in
  kernel "diffuse"
    (output "next" f32 @-> input "heat" f32 @-> value "rate" f32 @-> nil)
  @@ fun next heat rate ->
  let width = grid_size X and height = grid_size Y in
  let x = global_id X and y = global_id Y in
  let* i = named "i" ((y * width) + x) in
  if_
    (x > int 0 && x < width - int 1 && y > int 0 && y < height - int 1)
    (let* around =
       named "around"
         (heat.%(i - width) +. heat.%(i + width) +. heat.%(i - int 1)
         +. heat.%(i + int 1))
     in
     let* here = named "here" heat.%(i) in
     next.%(i) <- here +. (rate *. (around -. (float 4. *. here))))
    (next.%(i) <- heat.%(i))

let height, width, rate = (300, 500, 0.125)

(* Small integers and a rate of 1/8 keep every step exact in float32. *)
let initial y x = float (((y * 31) + (x * x)) mod 101)

let reference y x =
  let here = initial y x in
  if x = 0 || x = width - 1 || y = 0 || y = height - 1 then here
  else
    let around =
      initial (y - 1) x +. initial (y + 1) x
      +. initial y (x - 1)
      +. initial y (x + 1)
    in
    here +. (rate *. (around -. (4. *. here)))

let run () =
  let plate f =
    Nx_array.init Float32 [| height; width |] (fun i -> f i.(0) i.(1))
  in
  let heat = plate initial
  and next = Nx_array.create Float32 [| height; width |] in
  let grid = [| width; height |] in
  let arguments = K.[ Array next; Array heat; Float rate ] in
  K.launch step ~grid arguments;
  if not (Nx_array.equal next (plate reference)) then (
    prerr_endline "stencil: the kernel and the reference differ";
    exit 1);
  let proofs = K.proved step ~grid arguments in
  Printf.printf
    "%d x %d points match the reference; %d of %d accesses ran unchecked\n"
    height width
    (List.length (List.filter Fun.id proofs))
    (List.length proofs)

let () =
  let print dialect = print_string (K.source dialect step).text in
  match Sys.argv with
  | [| _; "run" |] -> run ()
  | [| _; "report" |] ->
      List.iter (Format.printf "%a@." K.pp_access) (K.report step)
  | [| _; "c" |] -> print C
  | [| _; "cuda" |] -> print Cuda
  | [| _; "metal" |] -> print Metal
  | _ ->
      prerr_endline "usage: stencil.exe (run | report | c | cuda | metal)";
      exit 2

(* Our side of bench.py, on the device that the argument names.

   A line [NAME DTYPE AXES FOLDER INPUTS] prepares a case from the folder's npy
   files, and saves its result there. A line [time N] is answered with the
   seconds that one of N runs takes. *)

module Nx = Nx_array
module Ops = Nx.Ops

let host = Nx.Device.host
let device = if Sys.argv.(1) = "cuda" then Nx.Device.cuda 0 else host

(* A function that runs the case, and returns its result. *)
let operation name dtype axes inputs : unit -> Nx.any =
  let floats () = Nx.expect Float32 (List.hd inputs) in
  let total x = Nx.Any (Nx.scalar Float64 x) in
  match name with
  | "arange" ->
      let stop = Nx.numel (floats ()) in
      fun () -> Any (Nx.arange ~device dtype stop)
  | "fold" -> fun () -> total (Nx.fold ( +. ) 0. (floats ()))
  | "iter" ->
      fun () ->
        let sum = [| 0. |] in
        Nx.iter (fun x -> sum.(0) <- sum.(0) +. x) (floats ());
        total sum.(0)
  | "bigarray_loop" ->
      let a =
        Bigarray.array1_of_genarray (Nx.to_bigarray Float32 (floats ()))
      in
      fun () ->
        let sum = ref 0. in
        for i = 0 to Bigarray.Array1.dim a - 1 do
          sum := !sum +. a.{i}
        done;
        total !sum
  | "compress" | "nonzero" | "top_k" ->
      fun () -> Named.call name dtype ?axes inputs
  | _ ->
      let call ?out () = Named.call name dtype ?axes ~number:1e-5 ?out inputs in
      call ~out:(call ())

let prepare name (Nx.Dtype.Any dtype) axes folder count =
  let file name = Filename.concat folder (name ^ ".npy") in
  let input k =
    let (Any a) = Nx.Npy.load (file (string_of_int k)) in
    match Nx.Dtype.kind a.dtype with
    | _ when name = "arange" -> Nx.Any a
    | Float -> Any (Nx.to_device device (Ops.cast dtype a))
    | _ -> Any (Nx.to_device device a)
  in
  let run = operation name dtype axes (List.init count input) in
  let (Any result) = run () in
  Nx.Npy.save (file "result") (Ops.cast Float64 (Nx.to_device host result));
  run

let time run runs =
  let start = Unix.gettimeofday () in
  for _ = 2 to runs do
    ignore (run ())
  done;
  let (Nx.Any last) = run () in
  Nx.Buffer.wait last.buffer Read;
  (Unix.gettimeofday () -. start) /. float runs

let rec serve case =
  let line = In_channel.input_line stdin in
  match Option.map (String.split_on_char '\t') line with
  | None -> ()
  | Some [ "time"; runs ] ->
      Printf.printf "%g\n%!" (time (Option.get case) (int_of_string runs));
      serve case
  | Some [ name; dtype; axes; folder; count ] ->
      let axes =
        if axes = "" then None
        else Some (List.map int_of_string (String.split_on_char ',' axes))
      in
      let dtype = Option.get (Nx.Dtype.of_name dtype) in
      let run = prepare name dtype axes folder (int_of_string count) in
      Gc.full_major ();
      print_endline "ready";
      serve (Some run)
  | Some _ -> invalid_arg "not a command"

let () =
  Nx.set_threads 1;
  serve None

(* Every construct on the host, and what only the host has. *)

module K = Nx_array_kernel

let () =
  Arithmetic.register K.launch;
  Control.register K.launch;
  Composites.register K.launch

let () =
  Check.test "f64 literals, operators and intrinsics" @@ fun () ->
  let x = 0.3 and y = 1.7 in
  let literals = [ 0.1; -0.; 5e-324; max_float; infinity; neg_infinity; nan ] in
  let call (name, arity, reference) =
    ( (fun a b -> K.intrinsic name (List.take arity [ a; b; a ])),
      reference [| x; y; x |] )
  in
  let exact =
    List.map (fun c -> ((fun _ _ -> K.double c), c)) literals
    @ [
        ((fun a b -> K.(((a *. b) +. a -. b) /. b)),
         (Sys.opaque_identity (x *. y) +. x -. y) /. y)
      ]
  in
  let cases = exact @ List.map call Arithmetic.intrinsics in
  let kernel =
    K.(
      kernel "doubles"
        (output "out" f64 @-> value "x" f64 @-> value "y" f64 @-> nil)
      @@ fun out x y ->
      seq (List.mapi (fun k (f, _) -> out.%(int k) <- f x y) cases))
  in
  let out = Nx_array.zeros Float64 [| List.length cases |] in
  K.launch kernel ~grid:[| 1 |] [ Array out; Float x; Float y ];
  let expected = Array.of_list (List.map snd cases) in
  let actual = Nx_array.to_array out and count = List.length exact in
  Check.same_floats ~expected:(Array.sub expected 0 count)
    (Array.sub actual 0 count);
  (* The C library's maths may round the other way. *)
  let is_near x y =
    compare x y = 0 || Float.abs (x -. y) <= 0x1p-51 *. Float.abs x
  in
  Check.that "the intrinsics" (Array.for_all2 is_near expected actual)

let () =
  Check.test "64-bit atomics and indices, on four threads" @@ fun () ->
  Arrays.with_threads 4 @@ fun () ->
  let kernel =
    K.(
      kernel "totals" (output "cells" i64 @-> nil) @@ fun cells ->
      let* x = cast i64 (global_id X) lsl int64 20L in
      let* _ = atomic Add (at cells (int64 0L)) x in
      let* _ = atomic Max (at cells (int64 1L)) x in
      let* _ = atomic Min (at cells (length64 cells - int64 1L)) (neg x) in
      unit)
  in
  let n = 1_000_000 and cells = Nx_array.zeros Int64 [| 3 |] in
  K.launch kernel ~grid:[| n |] [ Array cells ];
  Check.ints
    ~expected:
      (Array.map (fun x -> x lsl 20) [| n * (n - 1) / 2; n - 1; 1 - n |])
    (Array.map Int64.to_int (Nx_array.to_array cells))

let count_visits =
  K.(
    kernel "visit" (output "out" i32 @-> nil) @@ fun out ->
    let* i =
      (((global_id Z * grid_size Y) + global_id Y) * grid_size X) + global_id X
    in
    let visit = out.%(i) <- out.%(i) + int 1 in
    if_ (global_id X > int 1 && global_id X < int 90_000) visit visit)

let () =
  Check.test "each thread runs once, however the grid is split" @@ fun () ->
  Arrays.with_threads 4 @@ fun () ->
  [
    [| 600_001 |]; [| 3; 200_003 |]; [| 100_003; 3; 2 |]; [| 83; 85; 87 |];
    [| 5; 0 |]
  ]
  |> List.iter @@ fun grid ->
     let n = Array.fold_left ( * ) 1 grid in
     let out = Kit.zeros n in
     K.launch count_visits ~grid [ Array out ];
     Check.that "all are 1"
       (Nx_array.equal out (Nx_array.full Int32 [| n |] 1l))

let () =
  Check.test "each thread takes its own branch, wherever a guard ends"
  @@ fun () ->
  let guards =
    [
      ( K.(fun x y a b -> x > a && x < b && y <> int 1),
        fun x y a b -> x > a && x < b && y <> 1 );
      (K.(fun x _ a b -> x >= a && x <= b), fun x _ a b -> x >= a && x <= b);
      (K.(fun x _ a b -> a < x && b > x), fun x _ a b -> a < x && b > x);
      (K.(fun x y a b -> a <= x && b >= x && y >= x),
       fun x y a b -> a <= x && b >= x && y >= x);
      (K.(fun x _ a b -> x < a || x > b), fun x _ a b -> x < a || x > b);
    ]
  and ends = [ -0x8000_0000; -1; 0; 1; 2; 38; 39; 40; 0x7FFF_FFFF ] in
  guards
  |> List.iter @@ fun (guard, holds) ->
     let kernel =
       K.(
         kernel "guarded"
           (output "out" i32 @-> value "a" i32 @-> value "b" i32 @-> nil)
         @@ fun out a b ->
         let* x = global_id X in
         let cell = at out ((global_id Y * int 40) + x) in
         if_ (guard x (global_id Y) a b) (cell := !cell + int 1)
           (cell := !cell + int 10))
     in
     let check a b =
       let out = Kit.zeros 120 in
       let mark i = if holds (i mod 40) (i / 40) a b then 1 else 10 in
       K.launch kernel ~grid:[| 40; 3 |] [ Array out; Int a; Int b ];
       Check.ints ~expected:(Array.init 120 mark) (Kit.to_ints out)
     in
     List.iter (fun a -> List.iter (check a) ends) ends

let () =
  Check.test "a thread reads its own stores, even when vectorised" @@ fun () ->
  let kernel =
    K.(
      kernel "own" (output "a" i32 @-> value "k" i32 @-> nil) @@ fun a k ->
      let* i = global_id X * int 2 in
      seq [ a.%(i) <- int 1; a.%(i + int 1) <- a.%(i + k) + int 1 ])
  in
  let a = Kit.zeros 200 in
  K.launch kernel ~grid:[| 100 |] [ Array a; Int 0 ];
  Check.ints ~expected:(Array.init 200 (fun i -> 1 + (i mod 2))) (Kit.to_ints a)

let () =
  Check.test "threads that share a byte keep each other's bits" @@ fun () ->
  Arrays.with_threads 4 @@ fun () ->
  let kernel =
    K.(
      kernel "thirds" (output ~dtype:(Any Bit) "out" boolean @-> nil)
      @@ fun out ->
      (* Neighbouring bits belong to threads that are far apart. *)
      out.%((global_id X * int 8) + global_id Y) <-
        global_id Y mod int 3 = int 0)
  in
  let out = Nx_array.zeros Bit [| 800_000 |] in
  K.launch kernel ~grid:[| 100_000; 8 |] [ Array out ];
  Check.that "every byte is 0b01001001"
    (String.for_all (( = ) '\x49') (Nx_array.Buffer.to_string out.buffer))

let () =
  Check.test "a launch lets other domains collect, and holds its claims"
  @@ fun () ->
  let spin =
    K.(
      kernel "spin" (output "flag" i32 @-> nil) @@ fun flag ->
      let* _ = atomic Exchange (at flag (int 0)) (int 1) in
      while_ (atomic Add (at flag (int 0)) (int 0) = int 1) unit)
  in
  let flag = Kit.zeros 1 in
  let cell = Nx_array.to_bigarray Bigarray.int32 flag in
  let idle = Probe.claims flag.buffer in
  let runner =
    Domain.spawn (fun () -> K.launch spin ~grid:[| 1 |] [ Array flag ])
  in
  let deadline = Unix.gettimeofday () +. 60. in
  while
    Bigarray.Genarray.get cell [| 0 |] = 0l && Unix.gettimeofday () < deadline
  do
    Unix.sleepf 0.005
  done;
  Gc.compact ();
  let during = Probe.claims flag.buffer in
  Bigarray.Genarray.set cell [| 0 |] 2l;
  Domain.join runner;
  Check.int ~expected:(idle + 1) during;
  Check.int ~expected:idle (Probe.claims flag.buffer)

let () =
  Check.test "the text is the same on every domain" @@ fun () ->
  let texts () =
    List.init 8 Fun.id
    |> List.concat_map @@ fun seed ->
       let kernel = Random_kernel.make (Random.State.make [| seed |]) in
       List.map (fun dialect -> (K.source dialect kernel).text)
         [ C; Cuda; Metal ]
  in
  let others = List.init 3 (fun _ -> Domain.spawn texts) and own = texts () in
  List.iter (fun d -> Check.that "equal" (Domain.join d = own)) others

let () = Check.run ()

module N = Nx_array
module K = Rust_kernels

let ramp shape =
  let count = Array.fold_left ( * ) 1 shape in
  N.of_array Float32 shape (Array.init count (fun i -> float (i mod 1009)))

let ok answer = N.check "kernel" answer []
let answers expected answer = Check.that "the answer" (answer = expected)

let () =
  Check.test "axpy on every layout, small and threaded" @@ fun () ->
  List.iter
    (fun (rows, cols) ->
      let shape = [| rows; cols |] in
      let layouts =
        [
          (fun () -> ramp shape);
          (fun () -> N.transpose (ramp [| cols; rows |]));
          (fun () -> N.slice ~axis:1 ~step:(-2) (ramp [| rows; 2 * cols |]));
        ]
      in
      let row () = N.broadcast shape (ramp [| cols |]) in
      List.iter
        (fun z ->
          List.iter
            (fun x ->
              let z = z () and x = x () and y = ramp shape in
              ok (K.axpy (Any z) 2. (Any x) (Any y));
              Check.floats (N.to_array z)
                ~expected:
                  (Array.map2
                     (fun x y -> (2. *. x) +. y)
                     (N.to_array x) (N.to_array y));
              List.iter Check.unclaimed [ z; x; y ])
            (row :: layouts))
        layouts)
    [ (0, 3); (1, 1); (5, 67); (513, 700) ]

let () =
  Check.test "axpy in place, and its refusals" @@ fun () ->
  let x = ramp [| 100 |] and y = ramp [| 100 |] in
  ok (K.axpy (Any y) 3. (Any x) (Any y));
  let expected = Array.init 100 (fun i -> float (4 * i)) in
  Check.floats ~expected (N.to_array y);
  answers N.Overlapping
    (K.axpy (Any y) 1. (Any x) (Any (N.slice ~axis:0 ~step:(-1) y)));
  answers N.Shape_mismatch (K.axpy (Any y) 1. (Any x) (Any (ramp [| 3 |])));
  answers N.Wrong_dtype
    (K.axpy (Any y) 1. (Any x) (Any (N.zeros Int32 [| 100 |])));
  Check.floats ~expected (N.to_array y);
  List.iter Check.unclaimed [ x; y ]

let () =
  Check.test "in place, slices of the input and the output must not cross"
  @@ fun () ->
  let check (type v s) (dtype : (v, s) N.Dtype.t) =
    let values a = N.to_array (N.Ops.cast Int8 a) in
    let fresh () = Sample.iota dtype [| 6 |] in
    let y = fresh () in
    answers N.Overlapping (K.shift (Any y) (Any y) 1);
    ok (K.shift (Any y) (Any y) 0);
    Check.ints ~expected:[| 0; 1; 2; 3; 4; 5 |] (values y);
    ok (K.shift (Any y) (Any y) 3);
    Check.ints ~expected:[| 0; 1; 2; 0; 1; 2 |] (values y);
    ok (K.shift (Any y) (Any (fresh ())) 1);
    Check.ints ~expected:[| 0; 0; 1; 2; 3; 4 |] (values y);
    System.with_file (N.Buffer.to_string y.buffer) @@ fun path ->
    let mapped () =
      N.Any (N.v dtype y.layout (N.Buffer.map_file ~access:Read_write path))
    in
    answers N.Overlapping (K.shift (mapped ()) (mapped ()) 1);
    ok (K.shift (mapped ()) (mapped ()) 3)
  in
  check Float32;
  check Int4

let () =
  Check.test "an external of the wrong type" @@ fun () ->
  let a = N.Any (ramp [| 1 |]) and r = Obj.repr in
  let others =
    [ r 3; r 1.5; r "text"; r [||]; r [| 1.; 2.; 3. |]; r (0, "", 1L); r 1L ]
  in
  let each ~but saying f =
    List.filter (fun x -> not (List.mem x but)) others
    |> List.iter (fun x -> Check.invalid ~saying (fun () -> f x))
  in
  each ~but:[] [ "example_axpy"; "`y`"; "Nx_array.t" ] (fun x ->
      K.axpy a 1. a (Obj.obj x));
  each ~but:[ r 1.5 ] [ "`a`"; "float" ] (fun x -> K.axpy a (Obj.obj x) a a);
  each ~but:[ r 3 ] [ "`by`"; "int" ] (fun x -> K.shift a a (Obj.obj x));
  each ~but:[] [ "`negate`"; "bool" ] (fun x ->
      K.firsts [||] [||] 0. 0 (Obj.obj x) 0.);
  each ~but:[ r [||] ] [ "Nx_array.t" ] (fun x ->
      K.firsts (Obj.obj x) [||] 0. 0 false 0.);
  each ~but:[ r [||] ] [ "Nx_array.t" ] (fun x ->
      Result.iter_error raise (K.total a (Obj.obj x)));
  let (Any array) = a in
  Check.unclaimed array

let () =
  Check.test "a fold has the same bits on any number of threads" @@ fun () ->
  let x = N.init Float32 [| 700; 900 |] (fun i -> sin (float (i.(0) * i.(1)))) in
  let y = N.transpose (N.copy (N.transpose x)) in
  let dot threads =
    Arrays.with_threads threads @@ fun () ->
    let total = N.zeros Float32 [||] in
    ok (K.dot (Any total) (Any x) (Any y));
    N.get total [||]
  in
  let exact = Array.fold_left (fun s x -> s +. (x *. x)) 0. (N.to_array x) in
  Check.that "accurate" (Float.abs ((dot 1 /. exact) -. 1.) < 1e-5);
  Check.floats ~expected:[| dot 1; dot 1 |] [| dot 2; dot 5 |]

let () =
  Check.test "kernels with their own loops" @@ fun () ->
  let x = N.transpose (ramp [| 300; 400 |]) in
  let y = N.zeros Float32 [| 400; 300 |] in
  ok (K.stencil (Any y) (Any x));
  let neighbours index =
    let at di dj = N.get x [| index.(0) + di; index.(1) + dj |] in
    if index.(0) mod 399 = 0 || index.(1) mod 299 = 0 then 0.
    else at (-1) 0 +. at 1 0 +. at 0 (-1) +. at 0 1
  in
  Check.that "stencil" (N.equal y (N.init Float32 [| 400; 300 |] neighbours));
  let squares = N.of_array Int32 [| 6 |] [| 0l; 1l; 4l; 9l; 16l; 25l |] in
  let odd = N.zeros Int32 [| 5 |] in
  ok (K.difference (Any odd) (Any squares));
  Check.that "difference" (N.to_array odd = [| 1l; 3l; 5l; 7l; 9l |]);
  let table = N.of_array Int4 [| 3 |] [| -8; 7; -1 |] in
  let y = N.zeros Int4 [| 3 |] in
  let gather indices =
    K.gather (Any y) (Any table) (Any (N.of_array Int64 [| 3 |] indices))
  in
  ok (gather [| 2L; 0L; 1L |]);
  Check.ints ~expected:[| -1; -8; 7 |] (N.to_array y);
  Check.invalid ~saying:[ "no element -1" ] (fun () -> gather [| 0L; -1L; 0L |])

let () =
  Check.test "one kernel for many dtypes" @@ fun () ->
  List.iter
    (fun (N.Dtype.Any dtype) ->
      let multiples step =
        N.init dtype [| 77 |] (fun i ->
            N.Dtype.of_float dtype (float (i.(0) mod 4 * step)))
      in
      let y = N.zeros dtype [| 77 |] in
      let answer = K.double (Any y) (Any (multiples 1)) in
      if N.Dtype.equal dtype Complex128 then answers N.Declined answer
      else Check.that (N.Dtype.name dtype) (N.equal y (multiples 2)))
    N.Dtype.all;
  answers N.Wrong_dtype
    (K.double (Any (N.zeros Int8 [| 1 |])) (Any (ramp [| 1 |])))

let () =
  Check.test "any number of operands, and scalars" @@ fun () ->
  let x = ramp [| 1000; 1 |] and y = N.zeros Float32 [| 1000; 1 |] in
  let rows a = Array.init 1000 (fun i -> N.Any (N.index ~axis:0 i a)) in
  ok (K.firsts (rows y) (rows x) 2. 3 true 0.5);
  Check.floats (N.to_array y)
    ~expected:(Array.init 1000 (fun i -> -.((2. *. float i) +. 3.5)));
  ok (K.firsts [||] [||] 0. 0 false 0.);
  let total = N.zeros Float32 [||] in
  ok (Result.get_ok (K.total (Any total) (rows x)));
  Check.floats ~expected:[| 499500. |] (N.to_array total);
  List.iter Check.unclaimed [ x; y; total ]

let () =
  Check.test "atomics from the pool's threads" @@ fun () ->
  let values = N.init Uint8 [| 200; 1000 |] (fun i -> i.(1) mod 4 / 3) in
  let counts = N.zeros Int32 [| 2 |] in
  ok (K.histogram (Any counts) (Any values));
  Check.that "counts" (N.to_array counts = [| 150_000l; 50_000l |])

let () =
  Check.test "a panic on any thread is an exception" @@ fun () ->
  let x = ramp [| 1_000_000 |] and y = N.zeros Float32 [| 1_000_000 |] in
  let poisoned = N.slice ~axis:0 ~step:125_000 x in
  N.Ops.fill poisoned (-2.);
  Check.failure ~saying:[ "-2 is negative" ] (fun () ->
      K.panic_on_negative (Any y) (Any x));
  List.iter Check.unclaimed [ x; y ];
  N.Ops.fill poisoned 2.;
  ok (K.panic_on_negative (Any y) (Any x));
  Check.that "the next call works" (N.equal x y);
  let empty = ramp [| 0 |] and total = N.zeros Float32 [||] in
  Check.failure ~saying:[ "out of bounds" ] (fun () ->
      Result.iter_error raise (K.total (Any total) [| Any empty |]));
  List.iter Check.unclaimed [ empty; total ]

let () =
  Check.test "Lost and Sys.Break come through, and leave nothing" @@ fun () ->
  let attempt () =
    let x = ramp [| 4 |] and y = ramp [| 4 |] and total = ramp [||] in
    let work = N.Work.start ~written:[ Any x ] ~read:[] in
    Sys.set_signal Sys.sigalrm Growing_stack.break;
    ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value = 0.05 });
    (match K.axpy (Any y) 1. (Any x) (Any y) with
    | _ -> Check.fail "the wait ended"
    | exception Sys.Break -> ());
    N.Work.fail work "cable cut";
    Check.lost ~saying:[ "cable cut" ] (fun () ->
        K.axpy (Any y) 1. (Any x) (Any y));
    Check.lost (fun () ->
        Result.iter_error raise (K.total (Any total) [| Any x |]));
    List.iter Check.unclaimed [ x; y; total ]
  in
  Gc.full_major ();
  let before = Probe.live_bytes () in
  Growing_stack.from_small attempt;
  Gc.full_major ();
  Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "DLPack, out and back" @@ fun () ->
  let x = ramp [| 3 |] in
  ok (Result.get_ok (K.negate_through_dlpack (Any x)));
  Check.floats ~expected:[| -0.; -1.; -2. |] (N.to_array x);
  N.Buffer.free (N.buffer x);
  Check.refused Dead_buffer (fun () ->
      Result.iter_error raise (K.negate_through_dlpack (Any x)))

let () = Check.run ()

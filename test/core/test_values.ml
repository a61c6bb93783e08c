(* Making arrays from numbers, their axes, and their elements as OCaml values. *)

module Nx = Nx_array

let test = Check.test
let ints expected a = Check.ints ~expected (Nx.to_array a)
let floats expected a = Check.floats ~expected (Nx.to_array a)

let () =
  test "arange is Python's range" @@ fun () ->
  ints [| 0; 1; 2 |] (Nx.arange Uint8 3);
  ints [| 7; 4; 1; -2; -5; -8 |] (Nx.arange ~start:7 ~step:(-3) Int4 (-9));
  ints [||] (Nx.arange ~start:900 Int8 2);
  ints [| 0; 255 |] (Nx.arange ~step:255 Uint8 500);
  floats [| 0x1p24; 0x1p24; 0x1p24 +. 2. |]
    (Nx.arange ~start:(1 lsl 24) Float32 ((1 lsl 24) + 3));
  let ends = Nx.arange ~start:min_int ~step:max_int Int64 max_int in
  Check.ints ~expected:[| min_int; -1; max_int - 1 |]
    (Array.map Int64.to_int (Nx.to_array ends));
  let long = Nx.arange ~start:(-5) Float64 700_001 in
  floats (Array.init 700_006 (fun i -> float (i - 5))) long

let () =
  test "what arange and linspace refuse" @@ fun () ->
  Check.invalid ~saying:[ "Nx_array.arange"; "256"; "uint8" ] (fun () ->
      Nx.arange Uint8 257);
  Check.invalid ~saying:[ "-1"; "uint64" ] (fun () ->
      Nx.arange ~start:(-1) Uint64 1);
  Check.invalid ~saying:[ "step" ] (fun () -> Nx.arange ~step:0 Int8 1);
  Check.invalid ~saying:[ "bool" ] (fun () -> Nx.arange Bool 2);
  Check.invalid (fun () -> Nx.arange ~start:min_int Float32 max_int);
  Check.invalid ~saying:[ "negative" ] (fun () ->
      Nx.linspace Float32 0. 1. (-1));
  Check.invalid ~saying:[ "Nx_array.scalar" ] (fun () -> Nx.scalar Uint4 16)

let () =
  test "linspace has both ends" @@ fun () ->
  floats [| 1.; 0.5; 0.; -0.5; -1. |] (Nx.linspace Bfloat16 1. (-1.) 5);
  floats [| 0. |] (Nx.index ~axis:0 5 (Nx.linspace Float32 (-1.) 1. 11));
  floats [| 3. |] (Nx.linspace Float32 3. 9. 1);
  floats [||] (Nx.linspace Float32 3. 9. 0);
  floats [| -.max_float; 0.; max_float |]
    (Nx.linspace Float64 (-.max_float) max_float 3);
  let a = Nx.linspace Float64 0.1 0.7 1000 in
  Check.floats ~expected:[| 0.1; 0.7 |]
    [| Nx.get a [| 0 |]; Nx.get a [| 999 |] |]

let block () = Nx.reshape [| 7; 10; 11 |] (Nx.arange Int16 770)

let () =
  test "axes" @@ fun () ->
  let a = block () in
  Check.ints ~expected:[| 3; 770; 7; 11 |]
    Nx.[| rank a; numel a; dim a 0; dim a (-1) |];
  Check.ints ~expected:[| 7; 10; 11; 1 |]
    (Nx.shape (Nx.unsqueeze ~axis:(-1) a));
  Check.that "unsqueeze"
    (Nx.equal a (Nx.index ~axis:1 0 (Nx.unsqueeze ~axis:1 a)));
  Check.that "swap_axes" (Nx.equal (Nx.transpose a) (Nx.swap_axes 0 (-1) a));
  Check.invalid ~saying:[ "Nx_array.dim" ] (fun () -> Nx.dim a 3);
  Check.invalid ~saying:[ "Nx_array.unsqueeze" ] (fun () ->
      Nx.unsqueeze ~axis:4 a);
  Check.invalid ~saying:[ "Nx_array.swap_axes" ] (fun () -> Nx.swap_axes 0 3 a);
  Check.invalid (fun () ->
      Nx.unsqueeze ~axis:0 (Nx.zeros Int8 (Array.make 32 1)))

let () =
  test "contiguous copies only if it must" @@ fun () ->
  let a = block () in
  Check.that "itself" (Nx.contiguous a == a);
  let copy = Nx.contiguous (Nx.transpose a) in
  Check.that "a copy"
    (Nx.Layout.is_contiguous copy.layout && Nx.equal copy (Nx.transpose a))

let () =
  test "iter, fold and map go in C order" @@ fun () ->
  Nx.Dtype.all
  |> List.iter @@ fun (Nx.Dtype.Any dtype) ->
     let whole =
       Nx.Ops.cast dtype (Nx.Ops.rem (block ()) (Nx.scalar Int16 7))
     in
     let empty = Nx.slice ~axis:1 ~stop:0 whole in
     [ whole; Nx.transpose whole; Nx.slice ~axis:0 ~start:1 whole; empty ]
     |> List.iter @@ fun a ->
        let expected = Array.to_list (Nx.to_array (Nx.copy a))
        and seen = ref [] in
        Nx.iter (fun x -> seen := x :: !seen) a;
        Check.that "iter" (compare (List.rev !seen) expected = 0);
        Check.that "fold"
          (compare (Nx.fold (Fun.flip List.cons) [] a) !seen = 0);
        let is_zero x = x = Nx.Dtype.zero dtype in
        let zeros = Nx.to_array (Nx.map Bit is_zero a) in
        Check.that "map" (Array.to_list zeros = List.map is_zero expected);
        Check.that "map to its own dtype" (Nx.equal a (Nx.map dtype Fun.id a))

let () =
  test "no claim is held while the function runs" @@ fun () ->
  let a = block () in
  Nx.iter (fun _ -> Check.unclaimed a) a;
  Check.invalid ~saying:[ "Nx_array.map"; "128" ] (fun () ->
      Nx.map Int8 Fun.id a);
  Check.refused ~saying:[ "Nx_array.iter" ] Dead_buffer (fun () ->
      Nx.iter (fun x -> if x = 0 then Nx.Buffer.free a.buffer) a)

let () = Check.run ()

(* Making arrays, and reading and writing their elements. *)

module Nx = Nx_array
module Dtype = Nx.Dtype

let indices shape =
  let along outer extent =
    List.concat_map
      (fun index -> List.init extent (fun i -> Array.append index [| i |]))
      outer
  in
  Array.of_list (Array.fold_left along [ [||] ] shape)

let round_trip (Dtype.Any dtype) =
  Check.test ("get, set and arrays of " ^ Dtype.name dtype) @@ fun () ->
  let same = Check.equal (fun _ -> "other elements") in
  Sample.repeat 40 @@ fun random ->
  let shape = Sample.shape ~axes:3 random in
  let a = Sample.array random dtype (Sample.layout random shape) in
  let values = Nx.to_array a in
  same ~expected:values (Array.map (Nx.get a) (indices shape));
  let fresh = Nx.of_array dtype shape values in
  same ~expected:values (Nx.to_array fresh);
  Check.that "init" (Nx.equal fresh (Nx.init dtype shape (Nx.get a)));
  let b = Sample.array random dtype (Sample.distinct random shape) in
  let expected = Sample.after_storing (Sample.codes fresh) b in
  Array.iter2 (Nx.set b) (indices shape) values;
  Check.string ~expected (Nx.Buffer.to_string b.buffer);
  let zeros = Nx.zeros dtype shape in
  let least = if Arrays.has_zero (Any dtype) then 0. else 0x1p-127 in
  Check.that "zeros"
    (Nx.equal zeros (Nx.full dtype shape (Dtype.of_float dtype least)));
  Check.that "aligned" (Nativeint.rem (Nx.Buffer.address zeros.buffer) 64n = 0n)

let () = List.iter round_trip Dtype.all

let of_bytes dtype count bytes =
  Nx.v dtype (Nx.Layout.contiguous [| count |]) (Nx.Buffer.of_string bytes)

let () =
  Check.test "storage" @@ fun () ->
  Check.ints ~expected:[| -3; 7; -8; -1 |]
    (Nx.to_array (of_bytes Int4 4 "\x7D\xF8"));
  Check.ints ~expected:[| 258; -2 |]
    (Nx.to_array (of_bytes Int16 2 "\x02\x01\xFE\xFF"));
  Check.that "bits"
    (Nx.to_array (of_bytes Bit 3 "\x06") = [| false; true; true |]);
  Check.that "bools"
    (Nx.to_array (of_bytes Bool 2 "\x00\x80") = [| false; true |])

let () =
  Check.test "long arrays of boxed values survive collections" @@ fun () ->
  let values = Array.init 300_000 Int64.of_int in
  Check.that "int64"
    (Nx.to_array (Nx.of_array Int64 [| 300_000 |] values) = values)

let () =
  Check.test "init visits indices in C order, and gives them away" @@ fun () ->
  let seen = ref [] and shape = [| 2; 3 |] in
  let visit index =
    seen := index :: !seen;
    shape.(1) <- 99;
    true
  in
  ignore (Nx.init Bit shape visit);
  Check.that "order" (Array.of_list (List.rev !seen) = indices [| 2; 3 |]);
  ignore (Nx.init Bit [| 1 lsl 40; 0 |] (fun _ -> Check.fail "no index"))

let () =
  Check.test "bad indices and values change nothing" @@ fun () ->
  let a = Sample.iota Int4 [| 2; 3 |] in
  [ [| 2; 0 |]; [| 0; -1 |]; [| 0 |]; [| 0; 0; 0 |]; [| min_int; max_int |] ]
  |> List.iter (fun index ->
      Check.invalid ~saying:[ "get"; "[2; 3]" ] (fun () -> Nx.get a index);
      Check.invalid ~saying:[ "set"; "[2; 3]" ] (fun () -> Nx.set a index 0));
  [ 8; -9; max_int ]
  |> List.iter (fun x ->
      let saying = [ string_of_int x; "int4" ] in
      Check.invalid ~saying (fun () -> Nx.set a [| 0; 0 |] x);
      Check.invalid ~saying (fun () -> Nx.Ops.fill a x);
      Check.invalid ~saying (fun () -> Nx.full Int4 [| 1 |] x);
      Check.invalid ~saying (fun () -> Nx.of_array Int4 [| 2 |] [| 0; x |]));
  Check.invalid ~saying:[ "-1" ] (fun () -> Nx.full Uint16 [||] (-1));
  Check.invalid ~saying:[ "3 values" ] (fun () ->
      Nx.of_array Int4 [| 3 |] [| 1 |]);
  Check.refused Repeated_elements (fun () ->
      Nx.set (Nx.broadcast [| 2; 2; 3 |] a) [| 0; 0; 0 |] 7);
  Check.refused Read_only (fun () ->
      Nx.set (Nx.v Int4 a.layout (Nx.Buffer.read_only a.buffer)) [| 0; 0 |] 7);
  Check.ints ~expected:[| 0; 1; 2; 3; 4; 5 |] (Nx.to_array a)

let () =
  Check.test "sizes that no machine has" @@ fun () ->
  let too_large f =
    match f () with
    | _ -> Check.fail "it was allocated"
    | exception Out_of_memory -> ()
  in
  let vast = Nx.broadcast [| 1 lsl 53 |] (Nx.zeros Float64 [||]) in
  too_large (fun () -> Nx.create Float64 [| 1 lsl 53 |]);
  too_large (fun () -> Nx.zeros Float64 [| 1 lsl 53 |]);
  too_large (fun () -> Nx.copy vast);
  too_large (fun () -> Nx.Ops.cast Float32 vast);
  too_large (fun () -> Nx.to_array vast);
  too_large (fun () -> Nx.Buffer.create max_int);
  Check.unclaimed vast

let () =
  Check.test "equal compares shapes and bits" @@ fun () ->
  let row = Arrays.vector Float32 in
  Check.that "NaN" (Nx.equal (row [| nan |]) (row [| nan |]));
  Check.that "zeros" (not (Nx.equal (row [| 0. |]) (row [| -0. |])));
  Check.that "shapes"
    (not (Nx.equal (row [| 0. |]) (Nx.zeros Float32 [| 1; 1 |])));
  Check.that "spare bits"
    (Nx.equal (of_bytes Bit 3 "\x05") (of_bytes Bit 3 "\xFD"))

let () =
  Check.test "the bits after a fresh array's last element are zeros" @@ fun () ->
  let module Nx = Nx_array in
  let three = Nx.of_array Uint4 [| 3 |] [| 1; 2; 3 |] in
  let wide = Nx.of_array Uint8 [| 3 |] [| 1; 2; 3 |] in
  let filled a = Nx.Ops.cast ~out:a Uint4 wide in
  let bytes (a : _ Nx.t) = Nx.Buffer.to_string a.buffer in
  let in_arena () =
    Nx.Arena.with_ ~bytes:2 (fun arena ->
        bytes (filled (Nx.Arena.create arena Uint4 [| 3 |])))
  in
  let in_stream () =
    let seen = ref "" in
    let long = Nx.Ops.concat ~axis:0 [ Nx.full Uint4 [| 16 |] 15; three ] in
    Nx.Stream.iter ~chunk_bytes:2 long (fun ~first:_ chunk -> seen := bytes chunk);
    !seen
  in
  let gives expected make =
    (* What is freed here is what the allocator hands out next. *)
    List.init 8 (fun _ -> Nx.full Uint8 [| 2 |] 255)
    |> List.iter (fun (a : _ Nx.t) -> Nx.Buffer.free a.buffer);
    Nx.Arena.with_ ~bytes:64 (fun arena ->
        Nx.Ops.fill (Nx.Arena.create arena Uint8 [| 64 |]) 255);
    Check.string ~expected (make ())
  in
  List.iter (gives "\x21\x03") [ in_arena; in_stream ];
  [
    (fun () -> Nx.of_array Uint4 [| 3 |] [| 1; 2; 3 |]);
    (fun () -> Nx.init Uint4 [| 3 |] (fun i -> i.(0) + 1));
    (fun () -> filled (Nx.create Uint4 [| 3 |]));
    (fun () -> Nx.copy three);
    (fun () -> Nx.Ops.cast Uint4 wide);
    (fun () -> Nx.Ops.maximum three three);
    (fun () -> Nx.Ops.concat ~axis:0 [ three ]);
    (fun () -> Nx.Ops.sum ~axes:[] Uint4 wide);
  ]
  |> List.iter (fun make -> gives "\x21\x03" (fun () -> bytes (make ())));
  gives "\x77\x07" (fun () -> bytes (Nx.full Uint4 [| 3 |] 7));
  gives "\xFF\x01" (fun () -> bytes (Nx.full Bit [| 9 |] true))

let () = Check.run ()

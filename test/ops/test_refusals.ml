open Arrays

let test = Check.test

(* A refusal comes before any write, and leaves no claim. *)
let refuses ?saying answer whole f =
  let before = Nx.copy whole in
  Check.refused ?saying answer f;
  Check.that "nothing was written" (Nx.equal before whole);
  Check.unclaimed whole

let () =
  test "an array plus its transpose, into itself" @@ fun () ->
  List.iter
    (fun n ->
      let a = iota Float32 [| n; n |] in
      let saying = [ "Ops.add: "; Printf.sprintf "float32 [%d; %d]" n n ] in
      refuses ~saying Overlapping a (fun () ->
          Ops.add ~out:a a (Nx.transpose a)))
    [ 3; 128 ]

let () =
  test "an output that overlaps without being the input" @@ fun () ->
  let a = iota Int32 [| 6 |] in
  let part start stop = Nx.slice ~axis:0 ~start ~stop a in
  let overlaps f = refuses Overlapping a f in
  overlaps (fun () -> Ops.neg ~out:a (reverse a));
  overlaps (fun () -> Ops.abs ~out:(part 1 6) (part 0 5));
  overlaps (fun () -> Ops.add ~out:a a (Nx.index ~axis:0 0 a));
  overlaps (fun () -> Ops.add ~out:a a (Nx.broadcast [| 6 |] (part 0 1)));
  overlaps (fun () -> Ops.sum ~out:(Nx.index ~axis:0 0 a) Int32 a);
  overlaps (fun () ->
      Ops.max ~out:(part 0 3) ~axes:[ 0 ] (Nx.reshape [| 2; 3 |] a));
  overlaps (fun () -> Ops.concat ~out:a ~axis:0 [ part 3 6; part 0 3 ]);
  let low_bytes = Nx.index ~axis:1 0 (Nx.bitcast Bool a) in
  overlaps (fun () -> Ops.less ~out:low_bytes a a);
  overlaps (fun () -> Ops.where ~out:a low_bytes a a);
  let halves = Nx.v Int16 (Nx.layout a) (Nx.buffer a) in
  overlaps (fun () -> Ops.cast ~out:a Int32 halves)

let () =
  test "a complex array from its imaginary parts" @@ fun () ->
  let z = iota Complex64 [| 4 |] in
  let imaginary = Nx.index ~axis:1 1 (Nx.bitcast Float32 z) in
  refuses Overlapping z (fun () -> Ops.cast ~out:z Complex64 imaginary)

let () =
  test "two arrays over one Bigarray" @@ fun () ->
  let shared = Nx.to_bigarray Float32 (iota Float32 [| 5 |]) in
  let from first = Nx.of_bigarray (Bigarray.Genarray.sub_left shared first 4) in
  let out = from 1 in
  refuses Overlapping out (fun () -> Ops.neg ~out (from 0))

let () =
  test "interleaved columns are apart, unless they meet" @@ fun () ->
  let a = iota Int16 [| 3; 7 |] in
  let columns start stop step = Nx.slice ~axis:1 ~start ~stop ~step a in
  refuses Overlapping a (fun () ->
      Ops.neg ~out:(columns 0 6 2) (columns 0 7 3));
  ignore (Ops.neg ~out:(columns 0 6 2) (columns 1 7 2));
  holds [| 7 |] [| -8; 8; -10; 10; -12; 12; 13 |] (Nx.index ~axis:0 1 a)

let () =
  test "an output that repeats elements" @@ fun () ->
  let a = iota Float32 [| 2 |] in
  let out = Nx.broadcast [| 3; 2 |] a and b = iota Float32 [| 3; 2 |] in
  let repeats f = refuses Repeated_elements a f in
  repeats (fun () -> Ops.fill out 1.);
  repeats (fun () -> Ops.add ~out b b);
  repeats (fun () -> Ops.sum ~out ~axes:[] Float32 b);
  repeats (fun () -> Ops.concat ~out ~axis:0 [ b ]);
  holds [| 3; 2 |] [| 0; 2; 2; 4; 4; 6 |] (Ops.add out b)

let () =
  test "shapes that do not fit are both named" @@ fun () ->
  let a = iota Float32 [| 2; 3 |] and b = iota Float32 [| 4 |] in
  let mismatch name f =
    refuses ~saying:[ name ^ ": "; "[2; 3]"; "[4]" ] Shape_mismatch b f
  in
  mismatch "Ops.sub" (fun () -> Ops.sub a b);
  mismatch "Ops.less" (fun () -> Ops.less b a);
  mismatch "Ops.where" (fun () -> Ops.where (Nx.zeros Bool [| 4 |]) a a);
  mismatch "Ops.neg" (fun () -> Ops.neg ~out:b a);
  mismatch "Ops.cast" (fun () -> Ops.cast ~out:b Float32 a);
  mismatch "Ops.sum" (fun () -> Ops.sum ~out:b ~axes:[ 0 ] Float32 a);
  mismatch "Ops.concat" (fun () -> Ops.concat ~axis:0 [ a; b ]);
  mismatch "Ops.concat" (fun () -> Ops.concat ~out:b ~axis:0 [ a ])

let () =
  test "an output does not broadcast" @@ fun () ->
  let out = iota Int8 [| 1; 3 |] and a = iota Int8 [| 2; 3 |] in
  refuses Shape_mismatch out (fun () -> Ops.add ~out a a);
  refuses Shape_mismatch out (fun () -> Ops.min ~out ~axes:[ 0 ] a)

let () =
  test "dead, read-only and off-host operands" @@ fun () ->
  let a = iota Uint8 [| 4 |] and dead = iota Uint8 [| 4 |] in
  Nx.Buffer.free (Nx.buffer dead);
  let saying = [ "freed" ] in
  refuses ~saying Dead_buffer a (fun () -> Ops.add ~out:a a dead);
  refuses ~saying Dead_buffer a (fun () -> Ops.concat ~axis:0 [ a; dead ]);
  refuses ~saying Dead_buffer a (fun () -> Ops.max dead);
  let over buffer = Nx.v Uint8 (Nx.layout a) buffer in
  let out = over (Nx.Buffer.read_only (Nx.buffer a)) in
  refuses Read_only a (fun () -> Ops.neg ~out (Nx.copy a));
  refuses ~saying:[ "read-only"; "Map_private" ] Read_only a (fun () ->
      Nx.to_bigarray Int8_unsigned out);
  System.with_file "abcd" @@ fun path ->
  let in_file = over (Nx.Buffer.open_file path) in
  refuses Off_host a (fun () -> Ops.add in_file in_file);
  refuses Off_host a (fun () -> Ops.sum Int64 in_file)

let () =
  for_each_dtype "what means nothing is named" @@ fun (Any dtype) ->
  let a = iota dtype [| 2 |] in
  let check name is_meaningless f =
    if is_meaningless then
      Check.invalid ~saying:[ "Ops." ^ name; Nx.Dtype.name dtype ] f
    else ignore (f ());
    Check.unclaimed a
  in
  check "less" (is_complex dtype) (fun () -> Ops.less a a);
  check "minimum" (is_complex dtype) (fun () -> Ops.minimum a a);
  check "maximum" (is_complex dtype) (fun () -> Ops.maximum a a);
  check "min" (is_complex dtype) (fun () -> Ops.min a);
  check "max" (is_complex dtype) (fun () -> Ops.max a);
  check "sub" (is_boolean dtype) (fun () -> Ops.sub a a);
  check "div" (is_boolean dtype) (fun () -> Ops.div a a);
  check "neg" (is_boolean dtype) (fun () -> Ops.neg a);
  check "sum" (is_boolean dtype) (fun () -> Ops.sum dtype a)

let () =
  test "bad axes" @@ fun () ->
  let a = iota Float32 [| 2; 3 |] in
  let invalid saying f = Check.invalid ~saying f in
  invalid [ "cannot sum into bool" ] (fun () -> Ops.sum Bool a);
  invalid [ "Ops.sum"; "axis 2" ] (fun () -> Ops.sum ~axes:[ 2 ] Float32 a);
  invalid [ "Ops.min"; "axis -3" ] (fun () -> Ops.min ~axes:[ -3 ] a);
  invalid [ "Ops.max"; "repeated" ] (fun () -> Ops.max ~axes:[ 1; -1 ] a);
  invalid [ "Ops.max"; "axis" ] (fun () -> Ops.max ~axes:[ min_int ] a);
  invalid [ "Ops.concat"; "axis 2" ] (fun () -> Ops.concat ~axis:2 [ a ]);
  invalid [ "Ops.concat"; "axis 0" ] (fun () ->
      Ops.concat ~axis:0 [ iota Float32 [||] ]);
  invalid [ "Ops.concat"; "no array" ] (fun () -> Ops.concat ~axis:0 []);
  invalid [ "Ops.concat"; "no array" ] (fun () -> Ops.concat ~out:a ~axis:0 []);
  Check.unclaimed a

let () =
  test "a result past the limits" @@ fun () ->
  let column = repeated Int8 [| 1 lsl 32; 1 |] 1 in
  Check.invalid ~saying:[ "Ops.add" ] (fun () ->
      Ops.add column (Nx.transpose column));
  let longest = repeated Int8 [| Nx.Layout.max_numel |] 1 in
  Check.invalid ~saying:[ "Ops.concat" ] (fun () ->
      Ops.concat ~axis:0 (List.init 2048 (fun _ -> longest)));
  match Ops.neg longest with
  | _ -> Check.fail "8 PiB were allocated"
  | exception Out_of_memory -> Check.unclaimed longest

let () =
  test "fill stores no int that is out of range" @@ fun () ->
  let a = iota Int4 [| 2 |] in
  Check.invalid ~saying:[ "Ops.fill"; "int4" ] (fun () -> Ops.fill a 8);
  holds [| 2 |] [| 0; 1 |] a

let () = Check.run ()

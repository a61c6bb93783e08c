open Arrays

let test = Check.test

let () =
  for_each_dtype "a column and a row broadcast" @@ fun (Any dtype) ->
  let column = of_floats dtype [| 2; 1 |] [| 0.; 1. |]
  and row = of_floats dtype [| 3 |] [| 1.; 0.; 1. |] in
  let two = if is_boolean dtype then 1 else 2 in
  holds [| 2; 3 |] [| 1; 0; 1; two; 1; two |] (Ops.add column row);
  holds [| 2; 3 |] [| 0; 0; 0; 1; 0; 1 |] (Ops.mul column row);
  let same = Ops.equal column row in
  holds [| 2; 3 |] [| 0; 1; 0; 1; 0; 1 |] same;
  holds [| 2; 3 |] [| 1; 0; 1; 1; 0; 1 |] (Ops.where same column row);
  holds [| 2; 3 |] [| 0; 0; 0; 1; 1; 1 |] (Ops.where same row column)

let () =
  for_each_dtype "rank 0 and no element" @@ fun (Any dtype) ->
  let one = of_floats dtype [||] [| 1. |] in
  holds [||] [| 1 |] (Ops.mul one one);
  holds [||] [| 1 |] (Ops.abs one);
  List.iter
    (fun shape ->
      let empty = Nx.create dtype shape in
      holds shape [||] (Ops.add empty one);
      holds shape [||] (Ops.equal one empty);
      holds shape [||] (Ops.add ~out:empty empty empty);
      Ops.fill empty (Nx.Dtype.one dtype))
    [ [| 3; 0 |]; [| 0; 3 |] ]

let () =
  for_each_dtype "in place on a transposed view" @@ fun (Any dtype) ->
  let random seed = coin_flips ~seed dtype [| 131; 67 |] in
  let a = Nx.transpose (random 1) and b = Nx.copy (Nx.transpose (random 2)) in
  let expected = Array.map2 ( *. ) (floats a) (floats b) in
  Check.that "it returns out" (Ops.mul ~out:a b a == a);
  Check.floats ~expected (floats (Ops.mul ~out:a a a))

let () =
  test "a strided view times two" @@ fun () ->
  let columns = Nx.slice ~axis:1 ~start:1 ~stop:3 (iota Float32 [| 3; 4 |]) in
  holds [| 3; 2 |] [| 2; 4; 10; 12; 18; 20 |]
    (Ops.mul columns (Nx.full Float32 [||] 2.))

let () =
  test "inputs broadcast to a larger output" @@ fun () ->
  let row = iota Int16 [| 3 |] in
  holds [| 2; 3 |] [| 0; 2; 4; 0; 2; 4 |]
    (Ops.add ~out:(Nx.create Int16 [| 2; 3 |]) row row)

let () =
  test "overlapping windows are read" @@ fun () ->
  let layout = Nx.Layout.v ~strides:[| 1; 1 |] [| 3; 2 |] in
  let windows = Nx.v Int4 layout (Nx.buffer (iota Int4 [| 4 |])) in
  holds [| 3; 2 |] [| 0; -1; -1; -2; -2; -3 |] (Ops.neg windows)

let () =
  test "an unaligned output that is larger than the caches" @@ fun () ->
  let rows = 4099 and columns = 4093 in
  let whole = Nx.zeros Int32 [| (rows * columns) + 2 |] in
  let inner = Nx.slice ~axis:0 ~start:1 ~stop:(-1) whole in
  let out = Nx.reshape [| rows; columns |] inner in
  let column = iota Int32 [| rows; 1 |] and row = iota Int32 [| columns |] in
  let table = Ops.sub column row in
  holds [||] [| 4098 - 7 |] (Nx.index ~axis:0 7 (Nx.index ~axis:0 (-1) table));
  ignore (Ops.neg ~out table);
  ignore (Ops.add ~out out column);
  Check.that "each row is left"
    (Nx.equal out (Nx.broadcast (Nx.shape out) row));
  holds [| 2 |] [| 0; 0 |] (Nx.slice ~axis:0 ~step:((rows * columns) + 1) whole)

let () =
  test "the greatest rank" @@ fun () ->
  let shape = Array.init Nx.Layout.max_rank (fun k -> 1 + (k mod 2)) in
  let a = iota Int32 shape in
  let expected = Nx.copy (Nx.transpose (Ops.add a a)) in
  Check.that "adding commutes with transposing"
    (Nx.equal expected (Ops.add (Nx.transpose a) (Nx.transpose a)))

let () =
  test "integers wrap, and division truncates" @@ fun () ->
  let a = vector Int4 [| 7; -8; -7; 5 |]
  and b = vector Int4 [| 1; -1; 2; 0 |] in
  holds [| 4 |] [| -8; 7; -5; 5 |] (Ops.add a b);
  holds [| 4 |] [| 7; -8; -3; 0 |] (Ops.div a b);
  holds [| 4 |] [| 7; -8; 7; 5 |] (Ops.abs a);
  holds [| 2 |] [| 0; 13 |] (Ops.neg (vector Uint4 [| 0; 3 |]));
  let least = vector Int64 [| Int64.min_int |] in
  Check.that "min_int / -1 wraps"
    (Nx.equal least (Ops.div least (vector Int64 [| -1L |])));
  holds [| 1 |] [| 1 |]
    (Ops.less (vector Uint64 [| 1L |]) (vector Uint64 [| -1L |]))

(* The kernels divide in floats, and a rounded quotient would be wrong here. *)
let () =
  test "quotients and remainders beside a multiple" @@ fun () ->
  let random = Random.State.make [| 7 |] in
  let near_multiples bits =
    let some bits = 1 + Random.State.full_int random ((1 lsl bits) - 1) in
    Array.split @@ Array.init 3000 @@ fun k ->
    let own = 1 + Random.State.int random (bits - 1) in
    let divisor = some own and sign = if k land 1 = 0 then 1 else -1 in
    (sign * ((divisor * some (bits - own)) + (k mod 3) - 1), divisor)
  in
  let check (Nx.Dtype.Any dtype, bits) =
    let a, b = near_multiples bits in
    let array x = Ops.cast dtype (vector Int64 (Array.map Int64.of_int x)) in
    let agrees name expected actual =
      Check.that
        (name ^ " of " ^ Nx.Dtype.name dtype)
        (Nx.get (Ops.all (Ops.equal (array expected) actual)) [||])
    in
    agrees "rem" (Array.map2 ( mod ) a b) (Ops.rem (array a) (array b));
    if not (List.mem (Nx.Dtype.name dtype) [ "float32"; "float64" ]) then
      agrees "div" (Array.map2 ( / ) a b) (Ops.div (array a) (array b))
  in
  List.iter check
    [
      (Any Int16, 15); (Any Int32, 31); (Any Int64, 54); (Any Int64, 61);
      (Any Float32, 24); (Any Float64, 53);
    ]

let () =
  test "narrow floats round once, and saturate or overflow" @@ fun () ->
  let sum dtype a b = Ops.add (vector dtype a) (vector dtype b) in
  exactly [| 2048.; 2052.; infinity |]
    (sum Float16 [| 2048.; 2050.; 65504. |] [| 1.; 1.; 16. |]);
  exactly [| 448. |] (sum Float8_e4m3fn [| 448. |] [| 448. |]);
  exactly [| infinity |] (sum Float8_e5m2 [| 57344. |] [| 4096. |]);
  let fp4 = vector Float4_e2m1fn in
  exactly [| 0.; -6. |] (Ops.div (fp4 [| 0.; -1. |]) (fp4 [| 0.; 0. |]))

let () =
  test "NaN and the two zeros" @@ fun () ->
  let check dtype =
    let a = vector dtype [| nan; 1.; 0.; -0. |]
    and b = vector dtype [| 1.; nan; -0.; 0. |] in
    exactly [| nan; nan; -0.; -0. |] (Ops.minimum a b);
    exactly [| nan; nan; 0.; 0. |] (Ops.maximum a b);
    holds [| 4 |] [| 0; 0; 1; 1 |] (Ops.equal a b);
    holds [| 4 |] [| 0; 0; 0; 0 |] (Ops.less a b);
    exactly [| -0.; 0.; 2.; 2.; -4. |]
      (Ops.round (vector dtype [| -0.5; 0.5; 1.5; 2.5; -3.5 |]));
    exactly [| nan; -0.; 2. |] (Ops.sqrt (vector dtype [| -1.; -0.; 4. |]))
  in
  check Float64;
  check Float32;
  check Float16;
  check Bfloat16;
  check Float8_e4m3fn;
  check Float8_e5m2

let () =
  test "complex division and modulus do not overflow needlessly" @@ fun () ->
  let large = 0x1p600 in
  let z = vector Complex128 [| { re = 3. *. large; im = 4. *. large } |] in
  exactly [| 5. *. large |] (Ops.abs z);
  Check.that "z / z is 1" (Nx.to_array (Ops.div z z) = [| Complex.one |])

let () =
  test "where moves a NaN's payload" @@ fun () ->
  let codes = vector Uint16 [| 0x7C01; 0xFE55 |] in
  let nans = Nx.bitcast Float16 codes in
  let chosen = Ops.where (vector Bool [| true; false |]) nans nans in
  Check.that "the bits are kept" (Nx.equal nans chosen)

let () =
  test "maths far from 1" @@ fun () ->
  exactly [| 1.; Nx.Dtype.of_float Float32 1e-20 |]
    (Ops.tanh (vector Float32 [| 100.; 1e-20 |]));
  let sine = Nx.get (Ops.sin (Nx.scalar Float64 1e22)) [||] in
  Check.that "sin 1e22" (Float.abs (sine +. 0.8522008497671888) <= 0x1p-52)

let () =
  test "clamp with a bound missing" @@ fun () ->
  let a = vector Float32 [| neg_infinity; 0.; infinity |] in
  exactly [| 1.; 1.; infinity |] (Ops.clamp ~min:1. a);
  exactly [| neg_infinity; -1.; -1. |] (Ops.clamp ~max:(-1.) a);
  Check.invalid ~saying:[ "Ops.clamp: ~min: -5" ] (fun () ->
      Ops.clamp ~min:(-5) (Nx.zeros Uint8 [||]));
  exactly [| 1.; 1.; 1. |] (Ops.clamp ~min:2. ~max:1. a);
  Nx.Dtype.all
  |> List.iter @@ fun (Nx.Dtype.Any dtype) ->
     match Nx.Dtype.kind dtype with
     | Complex ->
         Check.invalid ~saying:[ "Ops.clamp" ] (fun () ->
             Ops.clamp (Nx.zeros dtype [||]))
     | _ ->
         let ends =
           Nx.of_array dtype [| 2 |]
             Nx.Dtype.[| min_value dtype; max_value dtype |]
         in
         Check.that (Nx.Dtype.name dtype) (Nx.equal ends (Ops.clamp ends))

let () =
  test "operators" @@ fun () ->
  let a = vector Float32 [| 2.; 8. |] and b = vector Float32 [| 1.; 2. |] in
  exactly [| 1.; 10. |] Ops.Infix.(-a + (a * b) + (a / b) - b);
  exactly [| 3.5; 12.5 |] Ops.Infix.((((a +$ 1.) *$ 3.) -$ 2.) /$ 2.)

(* Every start and length within a few bytes, in each direction. *)
let writes_only_its_view dtype =
  let zero = Nx.Dtype.zero dtype and one = Nx.Dtype.one dtype in
  let check ~start ~count ~step =
    let whole = Nx.full dtype [| 96 |] one in
    let stop = start + (count * abs step) in
    let view = Nx.slice ~axis:0 ~step (Nx.slice ~axis:0 ~start ~stop whole) in
    let zeros = Nx.zeros dtype [| count |] in
    let written i =
      start <= i && i < stop
      && (if step > 0 then i - start else stop - 1 - i) mod step = 0
    in
    let expected = Array.init 96 (fun i -> if written i then 0. else 1.) in
    List.iter
      (fun write ->
        Ops.fill whole one;
        write view;
        Check.floats ~expected (floats whole))
      [
        (fun out -> Ops.fill out zero);
        (fun out -> ignore (Ops.mul ~out out zeros));
        (fun out -> ignore (Ops.concat ~out ~axis:0 [ zeros ]));
        (fun out ->
          ignore (Ops.max ~out ~axes:[ 1 ] (Nx.zeros dtype [| count; 2 |])));
      ]
  in
  for start = 0 to 9 do
    for count = 0 to 25 do
      List.iter (fun step -> check ~start ~count ~step) [ 1; -1; 2; -3 ]
    done
  done

let () =
  test "a sub-byte output leaves its neighbours alone" @@ fun () ->
  writes_only_its_view Bit;
  writes_only_its_view Int4;
  writes_only_its_view Float4_e2m1fn

let () = Check.run ()

open Arrays

let test = Check.test

let () =
  test "any and all find one element, wherever it is" @@ fun () ->
  let len = 70_001 in
  let check at =
    let mask = Nx.zeros Bool [| 3; len |] in
    Nx.set mask [| 1; at |] true;
    holds [||] [| 1 |] (Ops.any mask);
    holds [| 3 |] [| 0; 1; 0 |] (Ops.any ~axes:[ 1 ] mask);
    holds [| 3 |] [| 1; 0; 1 |]
      (Ops.all ~axes:[ 1 ] (Ops.equal mask (Nx.scalar Bool false)))
  in
  List.iter check [ 0; 63; 64; 4095; 4096; 32_768; len - 2; len - 1 ]

let () =
  test "axes and keep_dims" @@ fun () ->
  let a = iota Int16 [| 2; 3; 2 |] in
  holds [||] [| 66 |] (Ops.sum Int64 a);
  holds [| 1; 1; 1 |] [| 11 |] (Ops.max ~keep_dims:true a);
  holds [| 3 |] [| 14; 22; 30 |] (Ops.sum ~axes:[ -1; 0 ] Int16 a);
  holds [| 2; 1; 2 |] [| 0; 1; 6; 7 |] (Ops.min ~axes:[ 1 ] ~keep_dims:true a);
  holds [| 2; 3; 2 |] (Array.init 12 Fun.id) (Ops.sum ~axes:[] Float32 a);
  let out = reverse (Nx.create Int16 [| 2 |]) in
  Check.that "it returns out" (Ops.max ~out ~axes:[ 1; 2 ] a == out);
  holds [| 2 |] [| 5; 11 |] out

let () =
  for_each_dtype "rank 0 and no element" @@ fun (Any dtype) ->
  let one = of_floats dtype [||] [| 1. |]
  and empty = Nx.create dtype [| 3; 0 |] in
  holds [||] [| 1 |] (Ops.sum Float64 one);
  exactly [| 0. |] (Ops.sum Float32 empty);
  holds [| 0 |] [||] (Ops.sum ~axes:[ 0 ] Int8 empty);
  holds [| 3 |] [| 0; 0; 0 |]
    (Ops.sum ~out:(Nx.full Int4 [| 3 |] 7) ~axes:[ 1 ] Int4 empty);
  if not (is_complex dtype) then (
    holds [||] [| 1 |] (Ops.min one);
    holds [| 0 |] [||] (Ops.max ~axes:[ 0 ] empty);
    Check.invalid ~saying:[ "Ops.min"; "[3; 0]" ] (fun () -> Ops.min empty);
    Check.invalid ~saying:[ "Ops.max"; "[3; 0]" ] (fun () ->
        Ops.max ~axes:[ 1 ] empty))

let () =
  test "a sum is in the dtype asked for" @@ fun () ->
  let image = Nx.full Uint8 [| 300; 301 |] 255 in
  holds [||] [| 255 * 90300 |] (Ops.sum Int64 image);
  holds [||] [| 255 * 90300 mod 256 |] (Ops.sum Uint8 image);
  holds [||] [| 90300 |] (Ops.sum Int32 (Ops.cast Bit image));
  holds [||] [| 90300 |] (Ops.sum Int32 (Nx.bitcast Bool image));
  holds [||] [| 126 |] (Ops.sum Int8 (vector Float32 [| 1e9; -1.5; nan |]));
  holds [||] [| 4096 |] (Ops.sum Bfloat16 (Nx.full Bfloat16 [| 4096 |] 1.))

(* A running float32 total stops at 2^24. *)
let () =
  test "2^25 float32 ones sum exactly along any axis" @@ fun () ->
  let n = 1 lsl 25 in
  let ones = Nx.full Float32 [| 2 * n |] 1. in
  let along axis a = Ops.sum ~axes:[ axis ] Float32 a in
  holds [||] [| n |] (along 0 (Nx.slice ~axis:0 ~stop:n ones));
  holds [||] [| n |] (along 0 (Nx.slice ~axis:0 ~step:(-2) ones));
  holds [| 2 |] [| n; n |] (along 0 (Nx.reshape [| n; 2 |] ones));
  holds [| 2 |] [| n; n |] (along 1 (Nx.reshape [| 2; n |] ones));
  holds [| 2 |] [| n; n |]
    (Ops.sum ~axes:[ 0; 2 ] Float32 (Nx.reshape [| 8192; 2; 4096 |] ones));
  let rows = Nx.broadcast [| n; 32 |] (Nx.slice ~axis:0 ~stop:32 ones) in
  holds [| 32 |] (Array.make 32 n) (along 0 rows)

let () =
  test "the error of a sum does not grow with its length" @@ fun () ->
  let n = 1_000_003 and tenth = Nx.Dtype.of_float Float32 0.1 in
  let a = Nx.full Float32 [| n; 33 |] tenth in
  let is_close total = abs_float ((total /. (float n *. tenth)) -. 1.) < 1e-6 in
  List.iter
    (fun total ->
      Check.that "it is close" (Array.for_all is_close (floats total)))
    [
      Ops.sum ~axes:[ 0 ] Float32 a;
      Ops.sum ~axes:[ 1 ] Float32 (Nx.reshape [| 33; n |] a);
    ]

let () =
  test "one NaN or extreme is found wherever it is" @@ fun () ->
  let check dtype n =
    let a = Nx.zeros dtype [| n |] in
    for i = 0 to n - 1 do
      List.iter
        (fun (x, least, greatest) ->
          Nx.set a [| i |] x;
          exactly [| least |] (Ops.min a);
          exactly [| greatest |] (Ops.max a))
        [ (nan, nan, nan); (-0., -0., 0.); (3., 0., 3.) ];
      Nx.set a [| i |] 0.
    done
  in
  check Float32 2211;
  check Float64 167;
  check Bfloat16 167

let () =
  test "more than 2^32 elements are counted" @@ fun () ->
  let rows = (1 lsl 21) + 1 in
  let a = Nx.broadcast [| rows; 2048 |] (Nx.full Int32 [| 2048 |] 1l) in
  holds [||] [| rows * 2048 |] (Ops.sum Int64 a)

let () =
  test "elements past position 2^32" @@ fun () ->
  let far = (1 lsl 32) + 3 in
  let ends =
    Nx.v Bit
      (Nx.Layout.v ~strides:[| far; 1 |] [| 2; 100 |])
      (Nx.buffer (Nx.create Bit [| far + 100 |]))
  in
  Ops.fill ends false;
  Nx.set ends [| 1; 99 |] true;
  let all_but_last = reverse (Ops.cast Bit (iota Int8 [| 100 |])) in
  ignore (Ops.add ~out:ends ends all_but_last);
  holds [| 2 |] [| 99; 100 |] (Ops.sum ~axes:[ 1 ] Int64 ends);
  holds [| 2 |] [| 0; 1 |] (Ops.min ~axes:[ 1 ] ends)

let () =
  test "the layout of ~out changes no bit of a sum" @@ fun () ->
  [
    ([| 300; 6; 50 |], 0); ([| 300; 50; 6 |], 0); ([| 9; 8; 20 |], 2);
    ([| 20; 5; 7 |], 0); ([| 3000; 40; 40 |], 0); ([| 40; 100; 9 |], 1);
  ]
  |> List.iter @@ fun (shape, axis) ->
     let a = noise ~seed:4 shape in
     [ (a, axis); (Nx.transpose a, 2 - axis) ]
     |> List.iter @@ fun (a, axis) ->
        let sum ?out () = Ops.sum ?out ~axes:[ axis ] Float32 a in
        let fresh = sum () in
        let like a = Nx.create Float32 (Nx.shape a) in
        [ Nx.transpose (like (Nx.transpose fresh)); reverse (like fresh) ]
        |> List.iter (fun out ->
            Check.that "the same bits" (Nx.equal fresh (sum ~out ())))

let () =
  test "argmax takes the first NaN, or else the first greatest" @@ fun () ->
  let first values = Ops.argmax (vector Float32 values) in
  holds [||] [| 1 |] (first [| 3.; nan; 9.; nan |]);
  holds [||] [| 0 |] (first [| -0.; 0. |]);
  holds [||] [| 0 |] (first [| neg_infinity; neg_infinity |]);
  let a = vector Int8 [| 1; 9; 9; 4; 0 |] in
  holds [||] [| 2 |] (Ops.argmax (reverse a));
  holds [| 5 |] [| 0; 0; 0; 0; 0 |]
    (Ops.argmax ~axis:0 (Nx.broadcast [| 40; 5 |] a));
  Check.invalid ~saying:[ "Ops.argmax"; "no element" ] (fun () -> first [||])

let () =
  test "argmax counts in C order, across tiles and threads" @@ fun () ->
  let a = Nx.zeros Float32 [| 700; 900 |] in
  List.iter (fun index -> Nx.set a index 1.) [ [| 5; 800 |]; [| 600; 7 |] ];
  holds [||] [| (5 * 900) + 800 |] (Ops.argmax a);
  holds [| 1; 1 |] [| (7 * 700) + 600 |]
    (Ops.argmax ~keep_dims:true (Nx.transpose a))

let () = Check.run ()

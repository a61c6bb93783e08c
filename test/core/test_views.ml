module Nx = Nx_array
module Dtype = Nx.Dtype

let iota = Sample.iota Int16
let holds expected a = Check.ints ~expected (Nx.to_array a)
let has_shape expected a = Check.ints ~expected (Nx.shape a)

let () =
  Check.test "slices are Python's" @@ fun () ->
  let slice ?start ?stop ?step expected =
    holds expected (Nx.slice ~axis:(-1) ?start ?stop ?step (iota [| 5 |]))
  in
  slice [| 0; 1; 2; 3; 4 |];
  slice ~start:(-2) [| 3; 4 |];
  slice ~start:(-99) ~stop:99 ~step:3 [| 0; 3 |];
  slice ~step:(-2) [| 4; 2; 0 |];
  slice ~start:99 ~stop:1 ~step:(-1) [| 4; 3; 2 |];
  slice ~start:1 ~stop:(-99) ~step:(-1) [| 1; 0 |];
  slice ~start:(-99) ~step:(-1) [||];
  slice ~stop:(-1) ~step:(-1) [||];
  slice ~start:3 ~stop:2 [||];
  slice ~start:min_int ~stop:max_int ~step:max_int [| 0 |];
  slice ~step:min_int [| 4 |];
  let rows = Nx.slice ~axis:0 and a = iota [| 2; 3 |] in
  has_shape [| 0; 3 |] (rows ~step:(-1) (rows ~start:0 ~stop:0 a));
  has_shape [| 0; 3 |] (rows ~start:2 ~stop:2 a);
  Check.invalid ~saying:[ "step" ] (fun () -> rows ~step:0 a);
  Check.invalid ~saying:[ "axis -3" ] (fun () -> Nx.slice ~axis:(-3) a)

let () =
  Check.test "views share their array's elements" @@ fun () ->
  let a = iota [| 2; 3 |] in
  holds [| 0; 3; 1; 4; 2; 5 |] (Nx.transpose a);
  has_shape [| 3; 4; 2 |] (Nx.permute [| 1; 2; 0 |] (iota [| 2; 3; 4 |]));
  let column = Nx.index ~axis:1 (-1) a in
  Nx.set column [| 0 |] 9;
  holds [| 0; 1; 9; 3; 4; 5 |] a;
  holds [| 9; 5; 9; 5 |] (Nx.broadcast [| 2; 2 |] column);
  Check.invalid ~saying:[ "index 3" ] (fun () -> Nx.index ~axis:1 3 a);
  Check.invalid ~saying:[ "index -4" ] (fun () -> Nx.index ~axis:1 (-4) a)

let () =
  Check.test "reshape" @@ fun () ->
  has_shape [| 3; 4 |] (Nx.reshape [| 3; -1 |] (iota [| 12 |]));
  has_shape [| 0; 3 |] (Nx.reshape [| -1; 3 |] (iota [| 0 |]));
  let refuses count shape =
    Check.invalid ~saying:[ "Nx_array.reshape" ] (fun () ->
        Nx.reshape shape (iota [| count |]))
  in
  refuses 8 [| (1 lsl 61) + 1; 8 |];
  refuses 12 [| -3; -4 |];
  refuses 12 [| -1; -1 |];
  refuses 12 [| 5; -1 |];
  refuses 0 [| 0; -1 |];
  let transposed = Nx.transpose (iota [| 2; 3 |]) in
  Check.invalid ~saying:[ "copy" ] (fun () -> Nx.reshape [| 6 |] transposed);
  Check.that "move" (Option.is_none (Nx.move (Reshape [| 6 |]) transposed))

let () =
  Check.test "an array must fit its buffer" @@ fun () ->
  let buffer = Nx.Buffer.create 16 and row n = Nx.Layout.contiguous [| n |] in
  has_shape [| 128 |] (Nx.v Bit (row 128) buffer);
  Check.invalid ~saying:[ "17 bytes" ] (fun () -> Nx.v Bit (row 129) buffer);
  Check.invalid ~saying:[ "aligned" ] (fun () ->
      Nx.v Float32 (row 1) (Nx.Buffer.view buffer ~first:2 ~length:8));
  Check.invalid ~saying:[ "int16"; "uint16" ] (fun () ->
      Nx.expect Uint16 (Any (iota [||])))

(* The bits of all the elements, in order. *)
let bits (a : _ Nx.t) =
  let of_code code =
    String.init (Dtype.bits a.dtype) (fun i ->
        "01".[(Char.code code.[i / 8] lsr (i mod 8)) land 1])
  in
  String.concat "" (Array.to_list (Array.map of_code (Sample.codes a)))

let () =
  Check.test "bitcast between every two dtypes, and back" @@ fun () ->
  Sample.repeat 3 @@ fun random ->
  Dtype.all
  |> List.iter @@ fun (Dtype.Any wide) ->
     Dtype.all
     |> List.iter @@ fun (Dtype.Any narrow) ->
        let ratio = Dtype.bits wide / Dtype.bits narrow in
        if ratio > 0 then (
          let shape = Sample.shape ~axes:2 random in
          let a = Sample.array random wide (Sample.layout random shape) in
          let parts = Nx.bitcast narrow a in
          has_shape
            (if ratio = 1 then shape else Array.append shape [| ratio |]) parts;
          Check.string ~expected:(bits a) (bits parts);
          Check.that "and back" (Nx.equal a (Nx.bitcast wide parts)))

let () =
  Check.test "bitcast to a wider dtype needs whole, aligned elements"
  @@ fun () ->
  let from start stop a = Nx.slice ~axis:(-1) ~start ~stop a in
  let bytes = Sample.iota Uint8 [| 2; 4 |] in
  holds [| 0x0302; 0x0706 |] (Nx.bitcast Int16 (from 2 4 bytes));
  Check.invalid ~saying:[ "extent 2" ] (fun () -> Nx.bitcast Int16 bytes);
  Check.invalid ~saying:[ "aligned" ] (fun () ->
      Nx.bitcast Int16 (from 1 3 bytes));
  Check.invalid (fun () -> Nx.bitcast Int16 (Nx.slice ~axis:1 ~step:2 bytes));
  Check.invalid (fun () ->
      Nx.bitcast Int16 (from 0 2 (Sample.iota Uint8 [| 2; 3 |])));
  Check.invalid (fun () -> Nx.bitcast Int16 (Nx.zeros Uint8 [||]));
  Check.invalid (fun () -> Nx.bitcast Uint8 (from 1 3 (Nx.zeros Int4 [| 4 |])));
  let z = Nx.bitcast Complex64 (from 1 3 (Sample.iota Float32 [| 4 |])) in
  Check.that "a complex is aligned as its parts"
    (Nx.get z [||] = { re = 1.; im = 2. });
  has_shape [| 0 |] (Nx.bitcast Int16 (Nx.zeros Uint8 [| 0; 2 |]));
  Check.invalid ~saying:[ "rank" ] (fun () ->
      Nx.bitcast Uint8 (iota (Array.make 32 1)))

let () = Check.run ()

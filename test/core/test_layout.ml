module Layout = Nx_array.Layout
module Move = Nx_array.Move

let same = Check.equal (Format.asprintf "%a" Layout.pp)
let range start count step = { Move.start; count; step }

let window ?(stride = 1) ?(dilation = 1) axis size =
  { Move.axis; size; stride; dilation }

let () =
  Check.test "accessors describe the positions" @@ fun () ->
  Sample.repeat 1000 @@ fun random ->
  let shape = Sample.shape random in
  let l = Sample.layout random shape in
  let all = Sample.positions l and rank = Array.length shape in
  let low, high = Layout.span l and least = Array.fold_left min max_int all in
  Check.ints
    ~expected:[| rank; Array.length all; least; Array.fold_left max 0 all |]
    [| Layout.rank l; Layout.numel l; low; high - 1 |];
  Check.ints ~expected:shape
    (Array.init rank (fun i -> Layout.dim l (i - rank)));
  Check.ints ~expected:(Layout.strides l) (Array.init rank (Layout.stride l));
  Check.that "contiguous"
    (Layout.is_contiguous l = (all = Array.mapi (fun i _ -> low + i) all));
  let unique = List.length (List.sort_uniq compare (Array.to_list all)) in
  Check.that "distinct"
    ((not (Layout.is_distinct l)) || unique = Array.length all)

let () =
  Check.test "equal maps are equal" @@ fun () ->
  let agree a b =
    Check.that "equal" (Layout.equal a b && Layout.hash a = Layout.hash b)
  in
  agree (Layout.contiguous [| 1; 3 |])
    (Layout.v ~strides:[| 99; 1 |] [| 1; 3 |]);
  agree
    (Layout.contiguous [| 2; 0 |])
    (Layout.v ~offset:5 ~strides:[| 7; -1 |] [| 2; 0 |]);
  Check.that "offsets differ"
    (not
       (Layout.equal (Layout.contiguous [||])
          (Layout.v ~offset:1 ~strides:[||] [||])))

let () =
  Check.test "limits" @@ fun () ->
  let refuses cause shape =
    Check.invalid ~saying:[ cause ] (fun () -> Layout.contiguous shape);
    Check.invalid ~saying:[ cause ] (fun () -> Nx_array.create Bit shape);
    Check.invalid ~saying:[ cause ] (fun () -> Nx_array.zeros Bit shape);
    Check.invalid ~saying:[ cause ] (fun () -> Nx_array.full Bit shape true)
  in
  refuses "negative" [| 2; -1 |];
  refuses "too large" [| 1 lsl 32; 1 lsl 32 |];
  refuses "too large" [| 0; 1 lsl 53; 1 lsl 53 |];
  refuses "too large" [| max_int; max_int |];
  refuses "rank 33" (Array.make 33 1);
  Check.int ~expected:(1 lsl 53)
    (Layout.numel (Layout.contiguous [| 1 lsl 53 |]));
  Check.invalid ~saying:[ "-1" ] (fun () -> Layout.v ~strides:[| -1 |] [| 2 |]);
  Check.invalid (fun () -> Layout.v ~strides:[| max_int; min_int |] [| 5; 5 |]);
  Check.invalid (fun () -> Layout.v ~offset:(1 lsl 53) ~strides:[||] [||]);
  Check.invalid ~saying:[ "rank" ] (fun () ->
      Layout.v ~strides:[| 1 |] [| 2; 2 |]);
  Check.invalid ~saying:[ "axis" ] (fun () ->
      Layout.dim (Layout.contiguous [| 1 |]) 1)

let source = Layout.contiguous [| 4; 6 |]

let () =
  Check.test "each movement" @@ fun () ->
  let gives movement ?offset shape strides =
    Check.ints ~expected:shape (Move.shape movement [| 4; 6 |]);
    same ~expected:(Layout.v ?offset ~strides shape)
      (Option.get (Layout.move movement source))
  in
  gives (Reshape [| 2; 12 |]) [| 2; 12 |] [| 12; 1 |];
  gives (Broadcast [| 3; 4; 6 |]) [| 3; 4; 6 |] [| 0; 6; 1 |];
  gives (Permute [| -1; 0 |]) [| 6; 4 |] [| 1; 6 |];
  gives (Slice [| range 3 2 (-2); range 1 3 2 |]) ~offset:19 [| 2; 3 |]
    [| -12; 2 |];
  gives
    (Window [| window 0 2; window ~stride:3 ~dilation:2 1 2 |])
    [| 3; 2; 2; 2 |] [| 6; 3; 6; 2 |];
  gives (Window [| window 0 5 |]) [| 0; 6; 5 |] [| 0; 0; 0 |];
  let transposed = Layout.v ~strides:[| 1; 6 |] [| 6; 4 |] in
  Check.that "needs a copy" (Layout.move (Reshape [| 24 |]) transposed = None)

let () =
  Check.test "movements that do not fit" @@ fun () ->
  [
    (Move.Reshape [| 5; 5 |], "24 elements");
    (Reshape [| -1 |], "negative");
    (Broadcast [| 6 |], "broadcast");
    (Broadcast [| 8; 6 |], "broadcast");
    (Permute [| 0; 0 |], "permutation");
    (Permute [| 0; 1; 2 |], "permutation");
    (Slice [| range 0 1 1 |], "ranges");
    (Slice [| range 0 1 0; range 0 1 1 |], "step");
    (Slice [| range 0 1 1; range 1 3 max_int |], "axis 1");
    (Slice [| range 0 (-1) 1; range 0 1 1 |], "axis 0");
    (Window [| window 1 2; window 0 2 |], "increase");
    (Window [| window 0 0 |], "positive");
    (Window [| window 2 1 |], "axis 2");
  ]
  |> List.iter @@ fun (movement, cause) ->
     Check.invalid ~saying:[ cause ] (fun () -> Layout.move movement source);
     Check.invalid ~saying:[ cause ] (fun () -> Move.shape movement [| 4; 6 |])

let () =
  Check.test "coalescing needs layouts of one shape" @@ fun () ->
  same ~expected:(Layout.contiguous [| 24 |])
    (Layout.coalesce [| source |]).(0);
  Check.invalid (fun () -> Layout.coalesce [||]);
  Check.invalid ~saying:[ "[4; 6]"; "[24]" ] (fun () ->
      Layout.coalesce [| source; Layout.contiguous [| 24 |] |])

let () = Check.run ()

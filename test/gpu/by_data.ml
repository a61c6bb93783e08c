(* Indexing by data, sorting and searching on the device, against the host's. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout
module Ops = Nx.Ops

let name parts = String.concat " " parts

(* The operation of that name gives the same on the device as on the host. *)
let agrees ?rule ?axes ?reversed label dtype inputs =
  let call move =
    Named.call label dtype ?axes ?keep_dims:reversed (List.map move inputs)
  in
  let (Any expected) = call Fun.id in
  let actual = call (fun (Nx.Any a) -> Any (Twin.up a)) in
  Twin.fresh ?rule ~expected (Nx.expect expected.dtype actual)

let indices random shape extent : Nx.any =
  let reach = Int.min extent 100 in
  let index _ = Random.State.int random (2 * reach) - reach in
  let (Dtype.Any dtype) =
    Inputs.pick random Dtype.[| Any Int64; Any Int32; Any Int8 |]
  in
  Any (Ops.cast dtype (Nx.init Int16 shape index))

let indexing (Dtype.Any dtype) =
  let case turn label check =
    let kind, layout = Inputs.strided_at (Dtype.code dtype + turn) in
    Target.sampled (name [ label; Dtype.name dtype; kind ]) @@ fun random ->
    [ (layout, -1); (Layout.contiguous [| 70; 96 |], 0) ]
    |> List.iter @@ fun (layout, axis) ->
       let a = Inputs.mixed random dtype layout in
       check random (Nx.Any a) (Nx.shape a) axis (Nx.dim a axis)
  in
  let scatter label random a shape axis extent =
    let last = Array.length shape - 1 in
    let own = Array.mapi (fun k n -> if axis = 0 && k = last then 1 else n) in
    let src = Inputs.mixed random dtype (Layout.contiguous shape) in
    agrees ~rule:Any_nan ~axes:[ axis ] label dtype
      [ a; indices random (own shape) extent; Any src ]
  in
  case 0 "take" (fun random a _ axis extent ->
      agrees ~axes:[ axis ] "take" dtype
        [ a; indices random [| 9; 5 |] extent ]);
  case 1 "take_along" (fun random a shape axis extent ->
      agrees ~axes:[ axis ] "take_along" dtype
        [ a; indices random shape extent ]);
  case 2 "compress" (fun random a _ axis extent ->
      let mask = Sample.array random Bit (Layout.contiguous [| extent |]) in
      agrees ~axes:[ axis ] "compress" dtype [ a; Any mask ]);
  case 3 "nonzero" (fun _ a _ _ _ -> agrees "nonzero" dtype [ a ]);
  case 4 "scatter" (scatter "scatter");
  case 0 "scatter_add" (scatter "scatter_add");
  match Dtype.kind dtype with
  | Complex -> ()
  | _ ->
      let label = [| "scatter_min"; "scatter_max" |].(Dtype.code dtype mod 2) in
      case 1 label (scatter label)

let check_order random dtype (layout, axis) =
  let a =
    Inputs.mixed random dtype layout and reversed = Random.State.bool random
  in
  let agrees label axes = agrees ~axes ~reversed label dtype [ Any a ] in
  agrees "sort" [ axis ];
  agrees "argsort" [ axis ];
  agrees "top_k_positions" [ axis; Int.min 10 (Nx.dim a axis) ];
  agrees "top_k" [ axis; (Nx.dim a axis + 1) / 2 ];
  if Layout.is_distinct layout then
    let there = Twin.up a and sort = Ops.sort ~axis ~descending:reversed in
    Twin.written ~before:a ~expected:(sort a) (sort ~out:there there)

let order (Dtype.Any dtype) =
  match Dtype.kind dtype with
  | Complex -> ()
  | _ ->
      Target.sampled (name [ "sorts of"; Dtype.name dtype ]) (fun random ->
          check_order random dtype (Layout.contiguous [| 2; 9001 |], 1));
      Target.sampled (name [ "search_sorted"; Dtype.name dtype ])
      @@ fun random ->
      let draw layout = Inputs.mixed random dtype layout in
      let sorted = Ops.sort (draw (Layout.contiguous [| 777 |])) in
      let values = draw (snd (Inputs.strided_at (Dtype.code dtype))) in
      agrees ~reversed:(Dtype.code dtype mod 2 = 0) "search_sorted" dtype
        [ Any values; Any sorted ]

(* Each way that rows are shared out: several to a group, one, and many runs. *)
let lengths =
  let rows count length = (Layout.contiguous [| count; length |], 1) in
  [
    rows 700 1; rows 301 4; rows 70 50; rows 3 3840; rows 1 70_001;
    (Layout.contiguous [| 4000; 3 |], 0);
    (Layout.v ~offset:1030 ~strides:[| 1031; -1 |] [| 3; 1029 |], 1);
  ]

let bad_indices _ =
  let target = Twin.up (Nx.zeros Float32 [| 2; 5 |]) in
  let host = Nx.zeros Int32 [| 3000; 2 |] in
  List.iter (fun (i, x) -> Nx.set host i x)
    [ ([| 2999; 0 |], -6l); ([| 1; 1 |], 5l) ];
  let indices =
    Nx.transpose (Twin.up host) and saying = [ "index -6"; "[0; 2999]" ]
  in
  Check.invalid ~saying (fun () -> Ops.take ~axis:1 ~indices target);
  Check.invalid ~saying (fun () ->
      Ops.scatter ~axis:1 ~indices ~src:(Nx.scalar Float32 1.) target);
  Twin.same ~expected:(Nx.zeros Float32 [| 2; 5 |]) target

let host_scalars _ =
  let a = Nx.arange Float32 6 and index = Nx.scalar Int8 (-2) in
  let both f = Twin.fresh ~expected:(f a) (f (Twin.up a)) in
  both (Ops.take ~axis:0 ~indices:index);
  both (fun sorted -> Ops.search_sorted ~sorted (Nx.scalar Float32 2.5));
  both (Ops.pad [| (2, 3) |] 9.);
  both (fun a ->
      let target =
        Nx.copy a and indices = Nx.zeros ~device:(Nx.device a) Uint4 [| 9000 |]
      in
      Ops.scatter ~combine:`Add ~axis:0 ~indices ~src:(Nx.scalar Float32 0.1)
        target;
      target)

let one_index_for_a_row random =
  let src = Inputs.mixed random Float32 (Layout.contiguous [| 2000; 1 |]) in
  let target = Nx.zeros Float32 [| 4; 2000 |] in
  [ "scatter"; "scatter_add" ]
  |> List.iter @@ fun label ->
     agrees ~rule:Any_nan ~axes:[ 0 ] label Float32
       [ Any target; indices random [| 1; 2000 |] 4; Any src ]

(* A thread of a GPU has several elements of a row, which may not divide it. *)
let scattered_rows random =
  [ 15; 16; 17; 131 ]
  |> List.iter @@ fun len ->
     let src = Inputs.mixed random Float32 (Layout.contiguous [| 90; len |])
     and target =
       Inputs.mixed random Float32 (Layout.v ~strides:[| 300; 2 |] [| 12; len |])
     in
     [ "scatter"; "scatter_add" ]
     |> List.iter @@ fun label ->
        [ 90; 1 ]
        |> List.iter @@ fun count ->
           agrees ~rule:Any_nan ~axes:[ 0 ] label Float32
             [ Any target; indices random [| count; 1 |] 12; Any src ]

(* The host copies such a table first, if it reads much of it. *)
let interleaved_rows random =
  [ ([| 40; 30 |], [| 1; 40 |], 0); ([| 3; 40; 30 |], [| 1; -3; 120 |], 1);
    ([| 40; 3; 30 |], [| -1; 0; 41 |], 0) ]
  |> List.iter @@ fun (shape, strides, axis) ->
     let layout = Layout.v ~offset:120 ~strides shape in
     let a = Inputs.small_integers random Int16 layout in
     let (Any indices) = indices random [| 7; 9 |] 40 in
     let expected = Ops.take ~axis ~indices (Ops.add a (Nx.scalar Int16 0)) in
     Twin.fresh ~expected (Ops.take ~axis ~indices:(Twin.up indices) (Twin.up a))

let register () =
  Target.always "take from interleaved rows" interleaved_rows;
  List.iter (fun family -> List.iter family Dtype.all) [ indexing; order ];
  lengths
  |> List.iter (fun ((layout, _) as case) ->
         Target.sampled (Format.asprintf "sorts of %a" Layout.pp layout)
           (fun random ->
             check_order random Float32 case;
             check_order random Int64 case));
  Target.always "an index out of range is named before any write" bad_indices;
  Target.sampled "a scatter by one index for a row" one_index_for_a_row;
  Target.sampled "a scatter of whole rows" scattered_rows;
  Target.sampled "indexing with host scalars" host_scalars

(* Ops on the device, against the host's results on contiguous copies. Each
   operation meets every dtype and every layout, though not every pair of them,
   because a GPU compiles a kernel for each. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout
module Ops = Nx.Ops

let name parts = String.concat " " parts
let contiguous layout = Layout.contiguous (Layout.shape layout)

(* An elementwise function of a mask and two arrays, which may ignore some. *)
type ('v, 's) operation =
  | Operation :
      string
      * Twin.rule
      * (('w, 'r) Nx.t option ->
        (bool, Dtype.bool_elt) Nx.t ->
        ('v, 's) Nx.t ->
        ('v, 's) Nx.t ->
        ('w, 'r) Nx.t)
      -> ('v, 's) operation

let operations (type v s) (dtype : (v, s) Dtype.t) : (v, s) operation list =
  let binary name (f : ?out:_ -> _) =
    Operation (name, Any_nan, fun out _ a b -> f ?out a b)
  and unary name (f : ?out:_ -> _) =
    Operation (name, Any_nan, fun out _ a _ -> f ?out a)
  in
  let common : (v, s) operation list =
    [
      binary "add" Ops.add; binary "mul" Ops.mul; binary "equal" Ops.equal;
      unary "abs" Ops.abs;
      Operation ("where", Bits, fun out mask a b -> Ops.where ?out mask a b);
    ]
  and signed : (v, s) operation list =
    [ binary "sub" Ops.sub; binary "div" Ops.div; unary "neg" Ops.neg ]
  and ordered : (v, s) operation list =
    [
      binary "minimum" Ops.minimum; binary "maximum" Ops.maximum;
      binary "less" Ops.less;
    ]
  in
  match Dtype.kind dtype with
  | Float ->
      let real : (v, s) operation list =
        [
          unary "sqrt" Ops.sqrt; unary "round" Ops.round;
          unary "floor" Ops.floor;
        ]
      in
      common @ signed @ ordered @ real
  | Complex -> common @ signed
  | Boolean -> common @ ordered
  | Signed _ | Unsigned _ -> common @ signed @ ordered

let check_elementwise random dtype (Operation (_, rule, f)) layout =
  let a = Inputs.mixed random dtype layout
  and b = Inputs.mixed random dtype (contiguous layout)
  and mask = Inputs.mixed random Bool (contiguous layout) in
  let expected = f None mask (Nx.copy a) b and inputs = Nx.[ Any a; Any b ] in
  let run out = f out (Twin.up mask) (Twin.up a) (Twin.up b) in
  Twin.fresh ~rule ~inputs ~expected (run None);
  if Layout.is_contiguous layout then (
    let before = Sample.array random (Nx.dtype expected) layout in
    let out = Twin.up before in
    ignore (run (Some out));
    Twin.written ~rule ~inputs ~before ~expected out)

(* The rest, by name. There are too many to meet every dtype on a strided layout. *)
let named (Dtype.Any dtype) =
  let unary, binary =
    let ordered = [ "less_equal"; "greater"; "greater_equal"; "not_equal" ]
    and logical = [ "logand"; "logor"; "logxor" ] in
    match Dtype.kind dtype with
    | Float ->
        ( [ "ceil"; "trunc"; "sign"; "is_nan"; "is_finite" ]
          @ (if Dtype.bits dtype >= 32 then Named.maths else [ "exp" ]),
          [ "rem"; "pow"; "atan2" ] @ ordered )
    | Complex -> ([ "conj" ], [ "not_equal" ])
    | Boolean -> ([ "sign"; "lognot" ], logical @ ordered)
    | Signed _ | Unsigned _ ->
        ( [ "sign"; "lognot" ],
          [ "rem"; "shift_left"; "shift_right" ] @ logical @ ordered )
  in
  let case count label =
    Target.sampled (name [ label; Dtype.name dtype ]) @@ fun random ->
    let input _ = Inputs.mixed random dtype (Layout.contiguous [| 40_003 |]) in
    Twin.named ~rule:Any_nan label dtype (List.init count input)
  in
  List.iter (case 1) unary;
  List.iter (case 2) binary

let host_scalars (Dtype.Any dtype) =
  Target.sampled (name [ "a host scalar of"; Dtype.name dtype ])
  @@ fun random ->
  let a = Inputs.mixed random dtype (Layout.contiguous [| 9; 33 |])
  and mask = Inputs.mixed random Bool (Layout.contiguous [| 33 |]) in
  let there = Twin.up a in
  for _ = 1 to 8 do
    let x = Inputs.mixed random dtype (Layout.v ~offset:3 ~strides:[||] [||]) in
    Twin.fresh ~rule:Any_nan ~expected:(Ops.mul x a) (Ops.mul x there);
    Twin.fresh ~expected:(Ops.where mask a x)
      (Ops.where (Twin.up mask) there x);
    let out = Nx.zeros ~device:Target.device dtype [||] in
    Twin.same ~rule:Any_nan ~expected:(Ops.cast dtype x)
      (Ops.cast ~out dtype x);
    let out = Nx.zeros ~device:Target.device Int64 [||] in
    Twin.same ~expected:(Ops.sum Int64 x) (Ops.sum ~out Int64 x)
  done;
  match Dtype.kind dtype with
  | Complex -> ()
  | _ ->
      let clamp = Ops.clamp ~min:(Dtype.zero dtype) ~max:(Dtype.one dtype) in
      Twin.fresh ~rule:Any_nan ~expected:(clamp a) (clamp there)

let progressions (Dtype.Any dtype) =
  Target.sampled (name [ "arange"; Dtype.name dtype ]) @@ fun _ ->
  let check make =
    Twin.fresh ~expected:(make Nx.Device.host) (make Target.device)
  in
  match Dtype.kind dtype with
  | Boolean -> ()
  | Float ->
      check (fun device ->
          Nx.arange ~device ~start:(-9000) ~step:7 dtype 20_000);
      check (fun device -> Nx.linspace ~device dtype (-0.3) 5.1 4099)
  | _ -> check (fun device -> Nx.arange ~device ~start:7 ~step:(-2) dtype 0)

let elementwise (Dtype.Any dtype) =
  operations dtype
  |> List.iteri @@ fun i (Operation (label, _, _) as operation) ->
     let case kind layouts =
       Target.sampled (name [ label; Dtype.name dtype; kind ]) @@ fun random ->
       List.iter (check_elementwise random dtype operation) layouts
     in
     case "flat" Inputs.flat;
     let turn = i + Dtype.code dtype in
     if turn mod 2 = 0 then
       let kind, layout = Inputs.strided_at turn in
       case kind [ layout ]

let in_place (Dtype.Any dtype) =
  Target.sampled (name [ "add in place"; Dtype.name dtype ]) @@ fun random ->
  let strided = snd (Inputs.strided_at (Dtype.code dtype)) in
  Inputs.writable strided :: Inputs.flat
  |> List.iter @@ fun layout ->
     let before = Inputs.mixed random dtype layout
     and b = Inputs.mixed random dtype layout in
     let a = Twin.up before in
     ignore (Ops.add ~out:a a (Twin.up b));
     Twin.written ~rule:Any_nan ~inputs:[ Any before; Any b ] ~before
       ~expected:(Ops.add before b) a

let check_cast into a =
  Twin.fresh ~inputs:[ Any a ]
    ~expected:(Ops.cast into (Nx.copy a))
    (Ops.cast into (Twin.up a))

let casts (Dtype.Any from) =
  let values = lazy (Inputs.for_casts from) in
  let case into kind =
    Target.sampled
      (name [ "cast"; Dtype.name from; "to"; Dtype.name into; kind ])
  in
  Dtype.all
  |> List.iter (fun (Dtype.Any into) ->
         case into "flat" @@ fun random ->
         check_cast into (Lazy.force values);
         List.iter
           (fun layout -> check_cast into (Inputs.mixed random from layout))
           Inputs.flat);
  let kind, layout = Inputs.strided_at (Dtype.code from) in
  let (Any into) =
    List.nth Dtype.all (((Dtype.code from * 5) + 3) mod List.length Dtype.all)
  in
  case into kind (fun random ->
      check_cast into (Inputs.mixed random from layout))

let check_concat ~axis pieces =
  Twin.fresh ~expected:(Ops.concat ~axis pieces)
    (Ops.concat ~axis (List.map Twin.up pieces))

let concat (Dtype.Any dtype) =
  Target.sampled (name [ "concat"; Dtype.name dtype ]) @@ fun random ->
  let piece layout = Inputs.mixed random dtype layout in
  let pieces =
    piece (Layout.v ~strides:[| 1; 7 |] [| 7; 5 |])
    :: List.init 20 (fun i -> piece (Layout.contiguous [| 7; i mod 4 * 3 |]))
  in
  check_concat ~axis:1 pieces

(* More than one launch takes. The later ones have more axes, so fewer fit. *)
let many_pieces random =
  let piece i =
    let strides = if i < 130 then [| 6; 2; 1 |] else [| 1; 9; 3 |] in
    Inputs.mixed random Int16 (Layout.v ~strides [| 2 + (i mod 2); 3; 2 |])
  in
  check_concat ~axis:0 (List.init 170 piece)

(* Rows of packed elements are stored as whole bytes only if they are that. *)
let packed_rows (Dtype.Any packed) =
  if Dtype.bits packed < 8 then
    Target.sampled (name [ "rows of"; Dtype.name packed ]) @@ fun random ->
    [ (0, 64, 32); (8, 40, 24); (2, 22, 6); (3, 64, 32); (0, 33, 32);
      (8, 13, 13); (32, 35, 35) ]
    |> List.iter @@ fun (offset, pitch, len) ->
       let layout = Layout.v ~offset ~strides:[| pitch; 1 |] [| 70; len |] in
       let before = Sample.array random packed layout
       and a = Inputs.mixed random Float32 (contiguous layout) in
       let out = Twin.up before in
       check_cast Float32 before;
       ignore (Ops.cast ~out packed (Twin.up a));
       Twin.written ~before ~expected:(Ops.cast packed a) out

let register () =
  List.iter
    (fun family -> List.iter family Dtype.all)
    [ casts; elementwise; named; host_scalars; progressions; in_place; concat ];
  List.iter packed_rows Dtype.all;
  Target.sampled "concat of many pieces" many_pieces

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

let concat (Dtype.Any dtype) =
  Target.sampled (name [ "concat"; Dtype.name dtype ]) @@ fun random ->
  let piece layout = Inputs.mixed random dtype layout in
  let pieces =
    piece (Layout.v ~strides:[| 1; 7 |] [| 7; 5 |])
    :: List.init 20 (fun i -> piece (Layout.contiguous [| 7; i mod 4 * 3 |]))
  in
  Twin.fresh
    ~expected:(Ops.concat ~axis:1 pieces)
    (Ops.concat ~axis:1 (List.map Twin.up pieces))

type ('v, 's, 'w, 'r) reduction =
  int list option -> ('v, 's) Nx.t -> ('w, 'r) Nx.t

let check_reduction rule (reduce : _ reduction) axes a =
  Twin.fresh ~rule ~inputs:[ Any a ]
    ~expected:(reduce axes (Nx.copy a))
    (reduce axes (Twin.up a))

let reductions (Dtype.Any dtype) =
  let family turn label values rule reduce =
    let kind, layout = Inputs.strided_at (Dtype.code dtype + turn) in
    let axes = Some [ (if Dtype.code dtype mod 2 = 0 then 0 else -1) ] in
    Target.sampled (name [ label; Dtype.name dtype; kind ]) @@ fun random ->
    check_reduction rule reduce axes (values random dtype layout);
    [ Layout.contiguous [| 70_001 |]; Layout.contiguous [||] ]
    |> List.iter (fun layout ->
           check_reduction rule reduce None (values random dtype layout))
  in
  let sum into values =
    family 0 "sum" values Bits (fun axes a -> Ops.sum ?axes into a)
  in
  (* One NaN would decide a whole reduction, so most rows have none. *)
  let spread random dtype layout =
    Inputs.with_values random dtype layout @@ fun () ->
    if Random.State.int random 100_000 < 2 then Some nan
    else Some (Random.State.float random 2e4 -. 1e4)
  in
  let order () =
    family 1 "min" spread Any_nan (fun axes a -> Ops.min ?axes a);
    family 2 "max" spread Any_nan (fun axes a ->
        Ops.max ?axes ~keep_dims:true a);
    let argmax axes a = Ops.argmax ?axis:(Option.map List.hd axes) a in
    family 3 "argmax" spread Bits argmax;
    family 4 "argmax with ties" Inputs.mixed Bits argmax
  in
  match Dtype.kind dtype with
  | Complex -> sum dtype Inputs.small_integers
  | Float ->
      sum dtype Inputs.small_integers;
      order ()
  | Boolean ->
      sum Int64 Inputs.mixed;
      order ()
  | Signed _ | Unsigned _ ->
      sum dtype Inputs.mixed;
      order ()

(* A float sum is within 32 epsilons of the host's, relative to the sum of the
   magnitudes, which for positive terms is the sum itself. *)
let float_sum dtype epsilon (label, axes) =
  Target.sampled (name [ "rounded sum"; Dtype.name dtype; label ])
  @@ fun random ->
  let layout = Layout.contiguous [| 515; 1031 |] in
  let a = Inputs.between random 0. 1. dtype layout in
  let sum axes a = Ops.sum ?axes dtype a in
  let bound x = 32. *. epsilon *. Complex.norm x in
  check_reduction (Within bound) sum axes a;
  let first = Twin.down (sum axes (Twin.up a)) in
  for _ = 1 to 5 do
    Twin.same ~expected:first (sum axes (Twin.up a))
  done

let register () =
  List.iter
    (fun family -> List.iter family Dtype.all)
    [ casts; elementwise; in_place; concat; reductions ];
  [ ("all", None); ("axis 0", Some [ 0 ]); ("axis 1", Some [ 1 ]) ]
  |> List.iter (fun axes ->
         float_sum Float32 0x1p-23 axes;
         float_sum Float64 0x1p-52 axes);
  Target.always "sum of nothing" (fun _ ->
      let a = Nx.create ~device:Target.device Float32 [| 3; 0 |] in
      Twin.fresh ~expected:(Nx.zeros Float32 [| 3 |])
        (Ops.sum ~axes:[ 1 ] Float32 a);
      Check.invalid (fun () -> Ops.min a));
  Target.always "argmax of a whole view counts in C order" (fun random ->
      Inputs.strided
      |> List.iter @@ fun (_, layout) ->
         let a = Inputs.between random 0. 1. Float32 layout in
         check_reduction Bits (fun _ a -> Ops.argmax a) None a);
  Target.always "sum of bytes into int64" (fun random ->
      check_reduction Bits
        (fun axes a -> Ops.sum ?axes Int64 a)
        (Some [ 0; 2 ])
        (Sample.array random Uint8 (Layout.contiguous [| 31; 5; 67 |])))

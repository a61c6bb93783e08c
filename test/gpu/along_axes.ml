(* Reductions, scans and row kernels on the device, against the host's. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout
module Ops = Nx.Ops

let name parts = String.concat " " parts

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
    family 4 "argmax with ties" Inputs.mixed Bits argmax;
    family 5 "argmin" Inputs.mixed Bits (fun axes a ->
        Ops.argmin ?axis:(Option.map List.hd axes) a)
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

(* Products and scans that are exact in any order. *)
let exact (Dtype.Any dtype) =
  let case turn label values =
    let kind, layout = Inputs.strided_at (Dtype.code dtype + turn) in
    Target.sampled (name [ label; Dtype.name dtype; kind ]) @@ fun random ->
    (* A product may differ in the sign of a zero. *)
    let rule = Twin.Within (Fun.const 0.) and axes = [ -(turn land 1) ] in
    [ layout; Layout.contiguous [| 70_004 |] ]
    |> List.iter (fun layout ->
           Twin.named ~rule ~axes label dtype [ values random dtype layout ])
  in
  let signs random dtype layout =
    Inputs.with_values random dtype layout (fun () ->
        Some (Inputs.pick random [| 1.; -1. |]))
  and odd random dtype layout =
    let a = Sample.array random dtype layout in
    let one = Nx.scalar dtype (Dtype.one dtype) in
    if Layout.is_distinct layout then Ops.logor ~out:a a one else a
  in
  let totals terms factors =
    case 0 "cumsum" terms;
    case 1 "cumprod" factors;
    case 2 "prod" factors
  in
  match Dtype.kind dtype with
  | Float | Complex -> totals Inputs.small_integers signs
  | Signed _ | Unsigned _ -> totals Inputs.mixed odd
  | Boolean ->
      let mostly value random dtype layout =
        Inputs.with_values random dtype layout @@ fun () ->
        Some (if Random.State.int random 100 = 0 then 1. -. value else value)
      in
      case 0 "any" (mostly 0.);
      case 1 "all" (mostly 1.)

(* Each way that a pass can be divided: short rows, aligned and not; rows that a
   squad loops over; rows of several segments; and the same down columns. *)
let divisions =
  let rows count length = (Layout.contiguous [| count; length |], 1)
  and columns length count = (Layout.contiguous [| length; count |], 0) in
  [
    rows 301 3; rows 70 32; rows 41 77; rows 3 6000; rows 2 12_000;
    rows 2 70_001; columns 5 301; columns 200 70; columns 9000 5;
    (Layout.v ~offset:1030 ~strides:[| 1031; -1 |] [| 3; 1029 |], 1);
  ]

(* [unit] is the error that is allowed, relative to a result. A result that may
   be near 0 by cancelling is allowed as much as one of 1. *)
let rounded (dtype : (float, _) Dtype.t) unit turn (label, least, others) =
  divisions
  |> List.iteri @@ fun i (layout, axis) ->
     if Dtype.name dtype = "float32" || (i + turn) mod 4 = 0 then
       let shape = Layout.shape layout in
       let extents = List.map string_of_int (Array.to_list shape) in
       Target.sampled (name (label :: Dtype.name dtype :: extents))
       @@ fun random ->
       let rule = Twin.Within (fun x -> unit *. (least +. Complex.norm x)) in
       let a =
         Inputs.with_values random dtype layout @@ fun () ->
         let has_masks = String.ends_with ~suffix:"softmax" label in
         if has_masks && Random.State.int random 3 = 0 then Some neg_infinity
         else Some (5. +. Random.State.float random 4.)
       and other _ =
         Inputs.between random 1. 2. dtype (Layout.contiguous [| shape.(1) |])
       in
       (* No row may be wholly masked, since the rule takes no NaN. *)
       Ops.fill (Nx.index ~axis 1 a) 6.;
       let number = if label = "var" then 1. else 1e-5 in
       Twin.named ~rule ~axes:[ axis ] ~number label dtype
         (a :: List.init others other)

let statistics =
  [
    ("mean", 0., 0); ("var", 0., 0); ("logsumexp", 0., 0); ("cumsum", 0., 0);
    ("softmax", 0., 0); ("log_softmax", 1., 0); ("layer_norm", 1., 2);
    ("rms_norm", 0., 1);
  ]

let in_place _ =
  let random = Random.State.make [| 0 |] in
  divisions
  |> List.iter @@ fun (layout, axis) ->
     let a = Inputs.small_integers random Float32 layout in
     let run (f : ?out:_ -> _ Nx.t -> _ Nx.t) =
       let there = Twin.up a in
       let expected = Twin.down (f there) in
       Twin.written ~before:a ~expected (f ~out:there there)
     in
     run (fun ?out a -> Ops.cumsum ?out ~axis Float32 a);
     let scale = Nx.scalar Float32 3. in
     run (fun ?out a -> Ops.layer_norm ?out ~axis ~scale ~epsilon:1e-5 a)

let hard_cases _ =
  let up values =
    Twin.up (Nx.of_array Float32 [| Array.length values |] values)
  in
  let gives rule expected a =
    Twin.same ~rule ~expected:(Nx.of_array Float32 (Nx.shape a) expected) a
  in
  let nearly = Twin.Within (fun x -> 0x1p-22 *. Complex.norm x) in
  gives Bits [| 0.5; 0.5; 0. |]
    (Ops.softmax (up [| 1000.; 1000.; neg_infinity |]));
  gives Any_nan (Array.make 40 nan)
    (Ops.softmax (up (Array.make 40 neg_infinity)));
  gives Bits [| neg_infinity |]
    (Ops.logsumexp (up [| neg_infinity; neg_infinity |]));
  gives Bits [| infinity |] (Ops.logsumexp (up (Array.make 70 infinity)));
  gives nearly [| 2. /. 3. |]
    (Ops.var (up (Array.init 3000 (fun i -> 1e7 +. float (i mod 3)))));
  gives Bits [| 0. |] (Ops.var (up (Array.make 3000 3e38)))

let register () =
  List.iter (fun family -> List.iter family Dtype.all) [ reductions; exact ];
  List.iteri (rounded Float32 (32. *. 0x1p-23)) statistics;
  List.iteri (rounded Float64 (32. *. 0x1p-52)) statistics;
  List.iteri (rounded Bfloat16 0x1p-7) statistics;
  Target.sampled "scans and row kernels in place" in_place;
  Target.always "statistics neither overflow nor cancel" hard_cases;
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

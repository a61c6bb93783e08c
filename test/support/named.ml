module Nx = Nx_array
module Ops = Nx.Ops

type unary =
  { f : 's. ?out:(float, 's) Nx.t -> (float, 's) Nx.t -> (float, 's) Nx.t }

let maths_table =
  [
    ("exp", { f = Ops.exp });
    ("exp2", { f = Ops.exp2 });
    ("expm1", { f = Ops.expm1 });
    ("log", { f = Ops.log });
    ("log2", { f = Ops.log2 });
    ("log10", { f = Ops.log10 });
    ("log1p", { f = Ops.log1p });
    ("sin", { f = Ops.sin });
    ("cos", { f = Ops.cos });
    ("tan", { f = Ops.tan });
    ("asin", { f = Ops.asin });
    ("acos", { f = Ops.acos });
    ("atan", { f = Ops.atan });
    ("sinh", { f = Ops.sinh });
    ("cosh", { f = Ops.cosh });
    ("tanh", { f = Ops.tanh });
    ("erf", { f = Ops.erf });
    ("rsqrt", { f = Ops.rsqrt });
    ("sigmoid", { f = Ops.sigmoid });
    ("silu", { f = Ops.silu });
    ("gelu", { f = Ops.gelu });
  ]

let maths = List.map fst maths_table
let maths_by_name = Hashtbl.of_seq (List.to_seq maths_table)

let call (type v s) name (dtype : (v, s) Nx.Dtype.t) ?axes ?keep_dims
    ?(number = 0.) ?out inputs : Nx.any =
  let optional i = Option.map (Nx.expect dtype) (List.nth_opt inputs i) in
  let at i = Option.get (optional i) in
  let axis = Option.bind axes (fun axes -> List.nth_opt axes 0) in
  let out_as dtype = Option.map (Nx.expect dtype) out in
  let (Any first) = List.hd inputs in
  let second () = List.nth inputs 1 in
  let top_k () =
    let k = List.nth (Option.get axes) 1 in
    Ops.top_k ?axis ?largest:keep_dims k (at 0)
  in
  let scatter combine =
    let (Any indices) = second () in
    let target = match out_as dtype with Some a -> a | None -> Nx.copy (at 0) in
    Ops.scatter ~combine ~axis:(Option.get axis) ~indices ~src:(at 2) target;
    target
  in
  let in_its_dtype () : (v, s) Nx.t =
    let out = out_as dtype and along () = Option.get axis in
    match (name, Nx.Dtype.kind dtype) with
    | "add", _ -> Ops.add ?out (at 0) (at 1)
    | "sub", _ -> Ops.sub ?out (at 0) (at 1)
    | "mul", _ -> Ops.mul ?out (at 0) (at 1)
    | "div", _ -> Ops.div ?out (at 0) (at 1)
    | "minimum", _ -> Ops.minimum ?out (at 0) (at 1)
    | "maximum", _ -> Ops.maximum ?out (at 0) (at 1)
    | "rem", _ -> Ops.rem ?out (at 0) (at 1)
    | "logand", _ -> Ops.logand ?out (at 0) (at 1)
    | "logor", _ -> Ops.logor ?out (at 0) (at 1)
    | "logxor", _ -> Ops.logxor ?out (at 0) (at 1)
    | "shift_left", _ -> Ops.shift_left ?out (at 0) (at 1)
    | "shift_right", _ -> Ops.shift_right ?out (at 0) (at 1)
    | "neg", _ -> Ops.neg ?out (at 0)
    | "abs", _ -> Ops.abs ?out (at 0)
    | "sign", _ -> Ops.sign ?out (at 0)
    | "lognot", _ -> Ops.lognot ?out (at 0)
    | "sqrt", Float -> Ops.sqrt ?out (at 0)
    | "round", Float -> Ops.round ?out (at 0)
    | "floor", Float -> Ops.floor ?out (at 0)
    | "ceil", Float -> Ops.ceil ?out (at 0)
    | "trunc", Float -> Ops.trunc ?out (at 0)
    | "pow", Float -> Ops.pow ?out (at 0) (at 1)
    | "atan2", Float -> Ops.atan2 ?out (at 0) (at 1)
    | "conj", Complex -> Ops.conj ?out (at 0)
    | "clamp", _ ->
        let bound i = Option.map (fun a -> Nx.get a [||]) (optional i) in
        Ops.clamp ?min:(bound 1) ?max:(bound 2) ?out (at 0)
    | "where", _ -> Ops.where ?out (Nx.expect Bool (Any first)) (at 1) (at 2)
    | "concat", _ ->
        Ops.concat ?out ~axis:(along ()) (List.map (Nx.expect dtype) inputs)
    | "sum", _ -> Ops.sum ?out ?axes ?keep_dims dtype first
    | "prod", _ -> Ops.prod ?out ?axes ?keep_dims dtype first
    | "cumsum", _ -> Ops.cumsum ?out ~axis:(along ()) dtype first
    | "cumprod", _ -> Ops.cumprod ?out ~axis:(along ()) dtype first
    | "min", _ -> Ops.min ?out ?axes ?keep_dims (at 0)
    | "max", _ -> Ops.max ?out ?axes ?keep_dims (at 0)
    | "any", Boolean -> Ops.any ?out ?axes ?keep_dims (at 0)
    | "all", Boolean -> Ops.all ?out ?axes ?keep_dims (at 0)
    | "mean", Float -> Ops.mean ?out ?axes ?keep_dims (at 0)
    | "logsumexp", Float -> Ops.logsumexp ?out ?axes ?keep_dims (at 0)
    | "var", Float ->
        Ops.var ~correction:(int_of_float number) ?out ?axes ?keep_dims (at 0)
    | "softmax", Float -> Ops.softmax ?axis ?out (at 0)
    | "log_softmax", Float -> Ops.log_softmax ?axis ?out (at 0)
    | "layer_norm", Float ->
        let scale = optional 1 and bias = optional 2 in
        Ops.layer_norm ?axis ?scale ?bias ~epsilon:number ?out (at 0)
    | "rms_norm", Float ->
        Ops.rms_norm ?axis ?scale:(optional 1) ~epsilon:number ?out (at 0)
    | "take", _ ->
        let (Any indices) = second () in
        Ops.take ?out ~axis:(along ()) ~indices (at 0)
    | "take_along", _ ->
        let (Any indices) = second () in
        Ops.take_along ?out ~axis:(along ()) ~indices (at 0)
    | "scatter", _ -> scatter `Set
    | "scatter_add", _ -> scatter `Add
    | "scatter_min", _ -> scatter `Min
    | "scatter_max", _ -> scatter `Max
    | "compress", _ -> (
        let (Any mask) = second () in
        match Nx.Dtype.kind mask.dtype with
        | Boolean -> Ops.compress ~axis:(along ()) ~mask (at 0)
        | _ -> failwith "not a mask")
    | "pad", _ ->
        let all = Array.of_list (Option.get axes) in
        let pair k = (all.(2 * k), all.((2 * k) + 1)) in
        let widths = Array.init (Array.length all / 2) pair in
        Ops.pad ?out widths (Nx.get (at 1) [||]) (at 0)
    | "sort", _ -> Ops.sort ?axis ?descending:keep_dims ?out (at 0)
    | "top_k", _ -> fst (top_k ())
    | _, Float when Hashtbl.mem maths_by_name name ->
        (Hashtbl.find maths_by_name name).f ?out (at 0)
    | _ -> failwith ("no operation " ^ name ^ " for " ^ Nx.Dtype.name dtype)
  in
  match (name, Nx.Dtype.kind dtype) with
  | "equal", _ -> Any (Ops.equal ?out:(out_as Bool) (at 0) (at 1))
  | "not_equal", _ -> Any (Ops.not_equal ?out:(out_as Bool) (at 0) (at 1))
  | "less", _ -> Any (Ops.less ?out:(out_as Bool) (at 0) (at 1))
  | "less_equal", _ -> Any (Ops.less_equal ?out:(out_as Bool) (at 0) (at 1))
  | "greater", _ -> Any (Ops.greater ?out:(out_as Bool) (at 0) (at 1))
  | "greater_equal", _ ->
      Any (Ops.greater_equal ?out:(out_as Bool) (at 0) (at 1))
  | "is_nan", Float -> Any (Ops.is_nan ?out:(out_as Bool) (at 0))
  | "is_finite", Float -> Any (Ops.is_finite ?out:(out_as Bool) (at 0))
  | "argmax", _ -> Any (Ops.argmax ?out:(out_as Int64) ?axis ?keep_dims (at 0))
  | "argmin", _ -> Any (Ops.argmin ?out:(out_as Int64) ?axis ?keep_dims (at 0))
  | "nonzero", _ -> Any (Ops.nonzero (at 0))
  | "top_k_positions", _ -> Any (snd (top_k ()))
  | "argsort", _ ->
      Any (Ops.argsort ?out:(out_as Int64) ?axis ?descending:keep_dims (at 0))
  | "search_sorted", _ ->
      let side = if keep_dims = Some true then `Right else `Left in
      Any (Ops.search_sorted ?out:(out_as Int64) ~side ~sorted:(at 1) (at 0))
  | _ -> Any (in_its_dtype ())

type ('v, 's) t = ('v, 's) Strided.t

(* The definitions in rust/ops. A test holds these lists to Rust's. *)
type op =
  | Add
  | Sub
  | Mul
  | Div
  | Minimum
  | Maximum
  | Neg
  | Abs
  | Sqrt
  | Round
  | Floor
  | Equal
  | Less
  | Where
  | Ceil
  | Trunc
  | Sign
  | Conj
  | Rem
  | Clamp
  | Logand
  | Logor
  | Logxor
  | Lognot
  | Shift_left
  | Shift_right
  | Not_equal
  | Less_equal
  | Greater
  | Greater_equal
  | Is_nan
  | Is_finite
  | Exp
  | Exp2
  | Expm1
  | Log
  | Log2
  | Log10
  | Log1p
  | Sin
  | Cos
  | Tan
  | Asin
  | Acos
  | Atan
  | Sinh
  | Cosh
  | Tanh
  | Erf
  | Rsqrt
  | Sigmoid
  | Silu
  | Gelu
  | Pow
  | Atan2

type reduction =
  | Sum
  | Min
  | Max
  | Argmax
  | Argmin
  | Prod
  | Any
  | All
  | Mean
  | Var
  | Logsumexp

type scan = Cumsum | Cumprod
type row_kernel = Softmax | Log_softmax | Layer_norm | Rms_norm

external fill : ('v, 's) t -> 'v -> unit = "nx_ml_fill"

module Stubs = struct
  external cast :
    ('w, 'r) t option -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t option
    = "nx_ml_cast"

  (* The signature of this module ties the result's dtype to the inputs'. *)
  external elementwise :
    op -> ('w, 'r) t option -> Strided.any array -> ('w, 'r) t option
    = "nx_ml_elementwise"

  external reduce :
    reduction ->
    ('w, 'r) t option ->
    int array option * bool * int ->
    ('x, 'q) Dtype.t ->
    ('v, 's) t ->
    ('w, 'r) t option = "nx_ml_reduce"

  external scan :
    scan ->
    ('w, 'r) t option ->
    int ->
    ('w, 'r) Dtype.t ->
    ('v, 's) t ->
    ('w, 'r) t option = "nx_ml_scan"

  external row_kernel :
    row_kernel ->
    (float, 's) t option ->
    int * float ->
    (float, 's) t option * (float, 's) t option ->
    (float, 's) t ->
    (float, 's) t option = "nx_ml_row_kernel"

  external matmul :
    ('w, 'r) t option ->
    Strided.any option * Strided.any option ->
    ('w, 'r) Dtype.t ->
    ('a, 's) t ->
    ('b, 'u) t ->
    ('w, 'r) t option = "nx_ml_matmul"

  external concat : has_out:bool -> int -> ('v, 's) t list -> ('v, 's) t option
    = "nx_ml_concat"

  type positions = (int64, Bigarray.int64_elt) t

  external take :
    is_along:bool ->
    ('v, 's) t option ->
    int ->
    ('i, 'j) t ->
    ('v, 's) t ->
    ('v, 's) t option = "nx_ml_take"

  external scatter :
    op option -> int -> ('i, 'j) t -> ('v, 's) t -> ('v, 's) t -> unit
    = "nx_ml_scatter"

  external compress : int -> (bool, 'm) t -> ('v, 's) t -> ('v, 's) t option
    = "nx_ml_compress"

  external nonzero : ('v, 's) t -> positions option = "nx_ml_nonzero"

  external pad :
    ('v, 's) t option ->
    (int * int) array ->
    'v ->
    ('v, 's) t ->
    ('v, 's) t option = "nx_ml_pad"

  external sort :
    ('v, 's) t option -> int * bool -> ('v, 's) t -> ('v, 's) t option
    = "nx_ml_sort"

  external argsort :
    positions option -> int * bool -> ('v, 's) t -> positions option
    = "nx_ml_argsort"

  external top_k : int * bool -> int -> ('v, 's) t -> ('v, 's) t * positions
    = "nx_ml_top_k"

  external search_sorted :
    positions option -> bool -> ('v, 's) t -> ('v, 's) t -> positions option
    = "nx_ml_search_sorted"
end

(* A stub returns the array that it made, and nothing if it was given one. *)
let result out made = match made with Some a -> a | None -> Option.get out
let cast ?out dtype a = result out (Stubs.cast out dtype a)

let concat ?out ~axis pieces =
  let operands = Option.to_list out @ pieces in
  result out (Stubs.concat ~has_out:(Option.is_some out) axis operands)

let elementwise op out inputs = result out (Stubs.elementwise op out inputs)
let where ?out mask a b = elementwise Where out [| Any mask; Any a; Any b |]
let add ?out a b = elementwise Add out [| Any a; Any b |]
let sub ?out a b = elementwise Sub out [| Any a; Any b |]
let mul ?out a b = elementwise Mul out [| Any a; Any b |]
let div ?out a b = elementwise Div out [| Any a; Any b |]
let minimum ?out a b = elementwise Minimum out [| Any a; Any b |]
let maximum ?out a b = elementwise Maximum out [| Any a; Any b |]
let neg ?out a = elementwise Neg out [| Any a |]
let abs ?out a = elementwise Abs out [| Any a |]
let sqrt ?out a = elementwise Sqrt out [| Any a |]
let round ?out a = elementwise Round out [| Any a |]
let floor ?out a = elementwise Floor out [| Any a |]
let equal ?out a b = elementwise Equal out [| Any a; Any b |]
let less ?out a b = elementwise Less out [| Any a; Any b |]
let ceil ?out a = elementwise Ceil out [| Any a |]
let trunc ?out a = elementwise Trunc out [| Any a |]
let sign ?out a = elementwise Sign out [| Any a |]
let conj ?out a = elementwise Conj out [| Any a |]
let rem ?out a b = elementwise Rem out [| Any a; Any b |]
let logand ?out a b = elementwise Logand out [| Any a; Any b |]
let logor ?out a b = elementwise Logor out [| Any a; Any b |]
let logxor ?out a b = elementwise Logxor out [| Any a; Any b |]
let lognot ?out a = elementwise Lognot out [| Any a |]
let shift_left ?out a b = elementwise Shift_left out [| Any a; Any b |]
let shift_right ?out a b = elementwise Shift_right out [| Any a; Any b |]
let not_equal ?out a b = elementwise Not_equal out [| Any a; Any b |]
let less_equal ?out a b = elementwise Less_equal out [| Any a; Any b |]
let greater ?out a b = elementwise Greater out [| Any a; Any b |]
let greater_equal ?out a b = elementwise Greater_equal out [| Any a; Any b |]
let is_nan ?out a = elementwise Is_nan out [| Any a |]
let is_finite ?out a = elementwise Is_finite out [| Any a |]
let exp ?out a = elementwise Exp out [| Any a |]
let exp2 ?out a = elementwise Exp2 out [| Any a |]
let expm1 ?out a = elementwise Expm1 out [| Any a |]
let log ?out a = elementwise Log out [| Any a |]
let log2 ?out a = elementwise Log2 out [| Any a |]
let log10 ?out a = elementwise Log10 out [| Any a |]
let log1p ?out a = elementwise Log1p out [| Any a |]
let sin ?out a = elementwise Sin out [| Any a |]
let cos ?out a = elementwise Cos out [| Any a |]
let tan ?out a = elementwise Tan out [| Any a |]
let asin ?out a = elementwise Asin out [| Any a |]
let acos ?out a = elementwise Acos out [| Any a |]
let atan ?out a = elementwise Atan out [| Any a |]
let sinh ?out a = elementwise Sinh out [| Any a |]
let cosh ?out a = elementwise Cosh out [| Any a |]
let tanh ?out a = elementwise Tanh out [| Any a |]
let erf ?out a = elementwise Erf out [| Any a |]
let rsqrt ?out a = elementwise Rsqrt out [| Any a |]
let sigmoid ?out a = elementwise Sigmoid out [| Any a |]
let silu ?out a = elementwise Silu out [| Any a |]
let gelu ?out a = elementwise Gelu out [| Any a |]
let pow ?out a b = elementwise Pow out [| Any a; Any b |]
let atan2 ?out a b = elementwise Atan2 out [| Any a; Any b |]

(* A bound that is absent is one that changes nothing. *)
let clamp ?min ?max ?out a =
  let dtype = Strided.dtype a in
  let bound label x =
    try Strided.scalar dtype x
    with Invalid_argument why ->
      let cause = Scanf.sscanf why "%_s %[^\n]" Fun.id in
      invalid_arg (Printf.sprintf "Ops.clamp: %s: %s" label cause)
  in
  let least = Option.fold ~none:a ~some:(bound "~min") min
  and greatest =
    bound "~max" (Option.value max ~default:(Dtype.of_float dtype infinity))
  in
  elementwise Clamp out [| Any a; Any least; Any greatest |]

let reduce reduction ?(correction = 0) ?out ?axes ?(keep_dims = false) dtype a =
  let options = (Option.map Array.of_list axes, keep_dims, correction) in
  result out (Stubs.reduce reduction out options dtype a)

let sum ?out ?axes ?keep_dims dtype a = reduce Sum ?out ?axes ?keep_dims dtype a
let prod ?out ?axes ?keep_dims dtype a =
  reduce Prod ?out ?axes ?keep_dims dtype a

let own reduction ?correction ?out ?axes ?keep_dims a =
  reduce reduction ?correction ?out ?axes ?keep_dims (Strided.dtype a) a

let min ?out ?axes ?keep_dims a = own Min ?out ?axes ?keep_dims a
let max ?out ?axes ?keep_dims a = own Max ?out ?axes ?keep_dims a
let any ?out ?axes ?keep_dims a = own Any ?out ?axes ?keep_dims a
let all ?out ?axes ?keep_dims a = own All ?out ?axes ?keep_dims a
let mean ?out ?axes ?keep_dims a = own Mean ?out ?axes ?keep_dims a
let logsumexp ?out ?axes ?keep_dims a = own Logsumexp ?out ?axes ?keep_dims a

let var ?correction ?out ?axes ?keep_dims a =
  own Var ?correction ?out ?axes ?keep_dims a

let position reduction ?out ?axis ?keep_dims a =
  own reduction ?out ?axes:(Option.map (fun axis -> [ axis ]) axis) ?keep_dims a

let argmax ?out ?axis ?keep_dims a = position Argmax ?out ?axis ?keep_dims a
let argmin ?out ?axis ?keep_dims a = position Argmin ?out ?axis ?keep_dims a
let cumsum ?out ~axis dtype a = result out (Stubs.scan Cumsum out axis dtype a)
let cumprod ?out ~axis dtype a =
  result out (Stubs.scan Cumprod out axis dtype a)

let row_kernel kernel ?(axis = -1) ?scale ?bias ?(epsilon = 0.) ?out a =
  result out (Stubs.row_kernel kernel out (axis, epsilon) (scale, bias) a)

let softmax ?axis ?out a = row_kernel Softmax ?axis ?out a
let log_softmax ?axis ?out a = row_kernel Log_softmax ?axis ?out a

let layer_norm ?axis ?scale ?bias ~epsilon ?out a =
  row_kernel Layer_norm ?axis ?scale ?bias ~epsilon ?out a

let rms_norm ?axis ?scale ~epsilon ?out a =
  row_kernel Rms_norm ?axis ?scale ~epsilon ?out a

let take ?out ~axis ~indices a =
  result out (Stubs.take ~is_along:false out axis indices a)

let take_along ?out ~axis ~indices a =
  result out (Stubs.take ~is_along:true out axis indices a)

let scatter ?(combine = `Set) ~axis ~indices ~src target =
  let op : op option =
    match combine with
    | `Set -> None
    | `Add -> Some Add
    | `Min -> Some Minimum
    | `Max -> Some Maximum
  in
  Stubs.scatter op axis indices src target

let compress ~axis ~mask a = result None (Stubs.compress axis mask a)
let nonzero a = result None (Stubs.nonzero a)
let pad ?out widths x a = result out (Stubs.pad out widths x a)

let sort ?(axis = -1) ?(descending = false) ?out a =
  result out (Stubs.sort out (axis, descending) a)

let argsort ?out ?(axis = -1) ?(descending = false) a =
  result out (Stubs.argsort out (axis, descending) a)

let top_k ?(axis = -1) ?(largest = true) k a = Stubs.top_k (axis, largest) k a

let search_sorted ?out ?(side = `Left) ~sorted values =
  result out (Stubs.search_sorted out (side = `Right) sorted values)

let matmul ?out ?scales ?zero_points dtype a b =
  result out (Stubs.matmul out (scales, zero_points) dtype a b)

module Infix = struct
  let ( + ) a b = add a b
  let ( - ) a b = sub a b
  let ( * ) a b = mul a b
  let ( / ) a b = div a b
  let ( ~- ) a = neg a
  let like a x = Strided.scalar (Strided.dtype a) x
  let ( +$ ) a x = a + like a x
  let ( -$ ) a x = a - like a x
  let ( *$ ) a x = a * like a x
  let ( /$ ) a x = a / like a x
  let ( *@ ) a b = matmul (Strided.dtype a) a b
end

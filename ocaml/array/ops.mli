(** Built-in kernels, on the host or on one GPU.

    Each returns [out] if it is given, and otherwise a fresh contiguous array.
    Inputs broadcast by NumPy's rule, and [out] does not. The [out] of an
    elementwise kernel, a scan, a row kernel or {!sort} may be one of its
    inputs. An input of rank 0 may be on the host beside a GPU's arrays.

    Integer arithmetic wraps. Floats narrower than 32 bits compute in [Float32]
    and round once. Results do not depend on the number of threads or on the
    instruction set, the bits of NaNs aside. Elementwise ones are the same
    on a GPU. Float reductions, scans and row kernels may differ there in their
    last bits, as they may by the input's shape and layout.

    Shapes that do not fit, and any other overlap with [out], are [Refused]. An
    operation that means nothing for a dtype is [Invalid_argument], such as
    {!sub} on truth values or {!less} on complex numbers. So are other operands
    on different devices. *)

type ('v, 's) t := ('v, 's) Strided.t
type ('v, 's) unary := ?out:('v, 's) t -> ('v, 's) t -> ('v, 's) t

type ('v, 's) binary :=
  ?out:('v, 's) t -> ('v, 's) t -> ('v, 's) t -> ('v, 's) t

type mask := (bool, Dtype.bool_elt) t
type positions := (int64, Bigarray.int64_elt) t
type ('v, 's) test := ?out:mask -> ('v, 's) t -> ('v, 's) t -> mask

type ('v, 's) reduce :=
  ?out:('v, 's) t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ('v, 's) t ->
  ('v, 's) t

(** {1 Moving elements} *)

val fill : ('v, 's) t -> 'v -> unit
(** [fill a x] stores [x] in every element of [a]. *)

val cast : ?out:('w, 'r) t -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
(** [cast dtype a] is [a] converted. A float converts as in {!Dtype.of_float},
    and an integer rounds once to a float and keeps its low bits in an integer.
    A complex number gives its real part, but is true if either part is not
    zero. *)

val concat : ?out:('v, 's) t -> axis:int -> ('v, 's) t list -> ('v, 's) t
(** [concat ~axis pieces] is any number of [pieces], end to end along [axis].
    Their other extents must be equal.

    @raise Invalid_argument if there is no piece, or no such axis. *)

val where : ?out:('v, 's) t -> mask -> ('v, 's) t -> ('v, 's) t -> ('v, 's) t
(** [where mask a b] is [a] where [mask] is true, and [b] elsewhere. *)

(** {1 Elementwise} *)

val add : ('v, 's) binary
(** [add a b] is [a + b], and "or" on truth values. *)

val sub : ('v, 's) binary
(** [sub a b] is [a - b]. *)

val mul : ('v, 's) binary
(** [mul a b] is [a * b], and "and" on truth values. *)

val div : ('v, 's) binary
(** [div a b] is [a / b]. Integer division truncates, and by zero gives 0. *)

val minimum : ('v, 's) binary
(** [minimum a b] is the lesser, or NaN if either is. [-0.] is below [0.], and
    [false] below [true]. *)

val maximum : ('v, 's) binary
(** [maximum a b] is the greater, in {!minimum}'s order, or NaN if either is. *)

val neg : ('v, 's) unary
(** [neg a] is [-a]. *)

val abs : ('v, 's) unary
(** [abs a] is the magnitude. A complex one has imaginary part 0. *)

val sqrt : (float, 's) unary
(** [sqrt a] is the square root. *)

val round : (float, 's) unary
(** [round a] is the nearest integer, ties to even. *)

val floor : (float, 's) unary
(** [floor a] is the greatest integer that is not above [a]. *)

val ceil : (float, 's) unary
(** [ceil a] is the least integer that is not below [a]. *)

val trunc : (float, 's) unary
(** [trunc a] is [a] without its fraction. *)

val sign : ('v, 's) unary
(** [sign a] is -1 or 1. A NaN, each zero and a truth value stay as they are. *)

val conj : (Complex.t, 's) unary
(** [conj a] is the complex conjugate. *)

val rem : ('v, 's) binary
(** [rem a b] is the remainder, with [a]'s sign, as by [mod] and [Float.rem]. An
    integer divisor of zero gives 0. *)

val clamp : ?min:'v -> ?max:'v -> ('v, 's) unary
(** [clamp ~min ~max a] is {!maximum} with [min], and then {!minimum} with
    [max]. *)

(** {1 Bits}

    These take integers, and all but the shifts take truth values. *)

val logand : ('v, 's) binary
(** [logand a b] is the "and" of each bit. *)

val logor : ('v, 's) binary
(** [logor a b] is the "or" of each bit. *)

val logxor : ('v, 's) binary
(** [logxor a b] is the "exclusive or" of each bit. *)

val lognot : ('v, 's) unary
(** [lognot a] has each bit inverted. *)

val shift_left : ('v, 's) binary
(** [shift_left a n] is [a] shifted by [n] bits. It is 0 if [n] is negative, or
    not below the dtype's width. *)

val shift_right : ('v, 's) binary
(** [shift_right a n] is [a] shifted by [n] bits, keeping its sign. For such an
    [n] it is -1 if [a] is negative, and otherwise 0. *)

(** {1 Comparisons} *)

val equal : ('v, 's) test
(** [equal a b] is [a = b] as numbers: NaN equals nothing, and [0. = -0.]. *)

val less : ('v, 's) test
(** [less a b] is [a < b]. *)

val not_equal : ('v, 's) test
(** [not_equal a b] is the opposite of {!equal}. *)

val less_equal : ('v, 's) test
(** [less_equal a b] is [a <= b]. *)

val greater : ('v, 's) test
(** [greater a b] is [a > b]. *)

val greater_equal : ('v, 's) test
(** [greater_equal a b] is [a >= b]. *)

val is_nan : ?out:mask -> (float, 's) t -> mask
(** [is_nan a] is where [a] is NaN. *)

val is_finite : ?out:mask -> (float, 's) t -> mask
(** [is_finite a] is where [a] is neither infinite nor NaN. *)

(** {1 Maths}

    In [Float32] and [Float64], each is within 2 ulp over the whole range unless
    it says otherwise, and has C99's special values. Angles are in radians. *)

val exp : (float, 's) unary
(** [exp a] is e{^ a}. *)

val exp2 : (float, 's) unary
(** [exp2 a] is 2{^ a}. *)

val expm1 : (float, 's) unary
(** [expm1 a] is e{^ a} - 1, accurate near 0. *)

val log : (float, 's) unary
(** [log a] is the natural logarithm. *)

val log2 : (float, 's) unary
(** [log2 a] is the logarithm in base 2. *)

val log10 : (float, 's) unary
(** [log10 a] is the logarithm in base 10. *)

val log1p : (float, 's) unary
(** [log1p a] is [log (1 + a)], accurate near 0. *)

val sin : (float, 's) unary
(** [sin a] is the sine. *)

val cos : (float, 's) unary
(** [cos a] is the cosine. *)

val tan : (float, 's) unary
(** [tan a] is the tangent. *)

val asin : (float, 's) unary
(** [asin a] is the arc sine, from -π/2 to π/2. *)

val acos : (float, 's) unary
(** [acos a] is the arc cosine, from 0 to π. *)

val atan : (float, 's) unary
(** [atan a] is the arc tangent, from -π/2 to π/2. *)

val sinh : (float, 's) unary
(** [sinh a] is the hyperbolic sine. *)

val cosh : (float, 's) unary
(** [cosh a] is the hyperbolic cosine. *)

val tanh : (float, 's) unary
(** [tanh a] is the hyperbolic tangent. *)

val erf : (float, 's) unary
(** [erf a] is the error function. *)

val rsqrt : (float, 's) unary
(** [rsqrt a] is [1 / sqrt a]. *)

val sigmoid : (float, 's) unary
(** [sigmoid a] is [1 / (1 + exp (-a))], within 3 ulp. *)

val silu : (float, 's) unary
(** [silu a] is [a * sigmoid a], within 4 ulp. *)

val gelu : (float, 's) unary
(** [gelu a] is [a * (1 + erf (a / sqrt 2)) / 2], within 4 ulp of [a]. So the
    tiny results of very negative elements have few right digits. *)

val pow : (float, 's) binary
(** [pow a b] is a{^ b}. *)

val atan2 : (float, 's) binary
(** [atan2 y x] is the angle of the point [(x, y)], from -π to π. *)

(** {1 Reductions}

    [axes] defaults to all of them. With [keep_dims], which defaults to [false],
    the reduced axes stay, with extent 1. An axis that is repeated or missing is
    [Invalid_argument]. *)

val sum :
  ?out:('w, 'r) t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ('w, 'r) Dtype.t ->
  ('v, 's) t ->
  ('w, 'r) t
(** [sum dtype a] adds [a]'s elements into [dtype], with no cast copy:
    [sum Int64] counts a [Bit] mask and totals a [Uint8] image. Each element is
    first converted as by {!cast}, to [Float32] if [dtype] is a narrower float.
    Float sums are pairwise, in an order that depends on [a]'s layout alone. The
    sum of nothing is zero.

    @raise Invalid_argument if [dtype] is [Bool] or [Bit]. *)

val prod :
  ?out:('w, 'r) t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ('w, 'r) Dtype.t ->
  ('v, 's) t ->
  ('w, 'r) t
(** [prod dtype a] multiplies as {!sum} adds. The product of nothing is one. A
    float product is taken in parts, and one may overflow although the whole
    would not. The result is then infinite, or NaN if another part is zero. *)

val mean : (float, 's) reduce
(** [mean a] is the sum over the count. The mean of nothing is NaN. *)

val var : ?correction:int -> (float, 's) reduce
(** [var ~correction a] is the sum of the squared distances from the mean, over
    the count less [correction], which defaults to 0. A large mean loses no
    accuracy. With nothing left to divide by, it is infinite or NaN. *)

val logsumexp : (float, 's) reduce
(** [logsumexp a] is [log (sum (exp a))], without overflow. That of nothing is
    [neg_infinity]. *)

val any : (bool, 's) reduce
(** [any a] is whether some element is true. *)

val all : (bool, 's) reduce
(** [all a] is whether no element is false. *)

val min : ('v, 's) reduce
(** [min a] reduces by {!minimum}.

    @raise Invalid_argument if a reduced axis is empty. *)

val max : ('v, 's) reduce
(** [max a] reduces by {!maximum}.

    @raise Invalid_argument if a reduced axis is empty. *)

val argmax :
  ?out:positions -> ?axis:int -> ?keep_dims:bool -> ('v, 's) t -> positions
(** [argmax ~axis a] is the position along [axis] of the first NaN, or else of
    the first of the greatest elements. The two zeros tie. With no [axis], it is
    the position among all the elements, in C order.

    @raise Invalid_argument if there is no element to choose from. *)

val argmin :
  ?out:positions -> ?axis:int -> ?keep_dims:bool -> ('v, 's) t -> positions
(** [argmin ~axis a] is {!argmax} for the least elements. *)

(** {1 Scans} *)

val cumsum :
  ?out:('w, 'r) t -> axis:int -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
(** [cumsum ~axis dtype a] is the {!sum} of each element and those before it
    along [axis]. Floats are added in blocks, so small ones still count after a
    large total. *)

val cumprod :
  ?out:('w, 'r) t -> axis:int -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
(** [cumprod ~axis dtype a] is the same by {!prod}, whose
    parts may overflow. *)

(** {1 Row kernels}

    Each works along [axis], the last by default. [scale] and [bias] broadcast
    to the input's shape, whatever [axis] is: for axis 0 of a matrix, give them
    the shape [[|n; 1|]]. A negative [epsilon] is [Invalid_argument]. *)

val softmax : ?axis:int -> (float, 's) unary
(** [softmax a] is [exp a] over its sum, without overflow. A row of
    [neg_infinity], or one with [infinity] or NaN, gives NaN. *)

val log_softmax : ?axis:int -> (float, 's) unary
(** [log_softmax a] is [a - logsumexp a]. *)

val layer_norm :
  ?axis:int ->
  ?scale:(float, 's) t ->
  ?bias:(float, 's) t ->
  epsilon:float ->
  (float, 's) unary
(** [layer_norm ~scale ~bias ~epsilon a] is [(a - mean a) / sqrt (var a +
    epsilon) * scale + bias]. *)

val rms_norm :
  ?axis:int -> ?scale:(float, 's) t -> epsilon:float -> (float, 's) unary
(** [rms_norm ~scale ~epsilon a] is [a / sqrt (mean (a * a) + epsilon) *
    scale]. *)

(** {1 Indexing}

    [indices] have any integer dtype, and a negative one counts from the end.
    One that is out of range is [Invalid_argument], with its value and its
    place, before any write. So on a GPU these wait for their check, or for
    their count. If another domain changes [indices] or [mask] during a call,
    the result is unspecified, but nothing outside the arrays is touched. *)

val take :
  ?out:('v, 's) t -> axis:int -> indices:('i, 'j) t -> ('v, 's) t -> ('v, 's) t
(** [take ~axis ~indices a] is the slice of [a] along [axis] at each index. The
    shape of [indices] replaces [axis], so
    [take ~axis:0 ~indices:tokens table] looks embeddings up. *)

val take_along :
  ?out:('v, 's) t -> axis:int -> indices:('i, 'j) t -> ('v, 's) t -> ('v, 's) t
(** [take_along ~axis ~indices a] has one element of [a] for each index, which
    is its coordinate along [axis]. The two have one rank, and broadcast
    together off [axis]. *)

val scatter :
  ?combine:[ `Set | `Add | `Min | `Max ] ->
  axis:int ->
  indices:('i, 'j) t ->
  src:('v, 's) t ->
  ('v, 's) t ->
  unit
(** [scatter ~axis ~indices ~src target] is {!take_along} the other way: it
    updates [target] in place. [indices] has the target's rank. Off [axis],
    [indices] and [src] broadcast to the target, and on it to each other.
    Neither may overlap the target.

    Updates apply in order along [axis]. With [`Set], the default, the last one
    wins. The others are {!add}, {!minimum} and {!maximum} with the element, and
    each rounds as those do. So the bits are the same on every run and device,
    the bits of NaNs aside. *)

val compress : axis:int -> mask:(bool, 'm) t -> ('v, 's) t -> ('v, 's) t
(** [compress ~axis ~mask a] is the slices along [axis] where [mask] is true.
    [mask] has rank 1, and the extent of [axis]. *)

val nonzero : ('v, 's) t -> positions
(** [nonzero a] has a row for each element that is not zero, in C order, which
    is its index. The shape is [[|count; rank a|]]. A NaN is not zero. *)

val pad : ?out:('v, 's) t -> (int * int) array -> 'v -> ('v, 's) t -> ('v, 's) t
(** [pad widths x a] is [a] with [x] before it and after it, as many times as
    each axis's pair says.

    @raise Invalid_argument unless each axis has a pair, and none is negative.
*)

(** {1 Order}

    Each works along [axis], the last by default, and takes every dtype but the
    complex ones. NaN is above infinity. Equal elements, such as the two zeros
    or any two NaNs, keep their order, when descending too. *)

val sort : ?axis:int -> ?descending:bool -> ('v, 's) unary
(** [sort a] is {!take_along} of {!argsort}, bit for bit. *)

val argsort :
  ?out:positions -> ?axis:int -> ?descending:bool -> ('v, 's) t -> positions
(** [argsort a] is the position that each element of the sorted array has in
    [a]. *)

val top_k :
  ?axis:int -> ?largest:bool -> int -> ('v, 's) t -> ('v, 's) t * positions
(** [top_k k a] is the first [k] of {!sort} and of {!argsort}, which descend if
    [largest], the default.

    @raise Invalid_argument unless [k] is from 0 to the extent of [axis]. *)

val search_sorted :
  ?out:positions ->
  ?side:[ `Left | `Right ] ->
  sorted:('v, 's) t ->
  ('v, 's) t ->
  positions
(** [search_sorted ~sorted values] is how many elements of [sorted] are below
    each value. With [`Right], those that equal it count too. [sorted] has rank
    1. If it does not ascend, each result is some number from 0 to its extent.
*)

(** {1 Products} *)

val matmul :
  ?out:('w, 'r) t ->
  ?scales:Strided.any ->
  ?zero_points:Strided.any ->
  ('w, 'r) Dtype.t ->
  ('a, 's) t ->
  ('b, 'u) t ->
  ('w, 'r) t
(** [matmul dtype a b] is the matrix product, with NumPy's shapes: batch axes
    broadcast, and a vector is a row on the left and a column on the right.

    As in {!sum}, elements of any dtype are converted as they are read, to
    [Float32] if [dtype] is a narrower float. No converted copy of an operand is
    made. Each product of floats is fused into its sum.

    For quantised weights, an element of [b] stands for [(b - zero_point) *
    scale]. Both arrays have [b]'s rank and any real dtype. Each of their
    extents divides [b]'s, and an entry covers that block. For an [[out; in]]
    tensor, transpose all three. A scale may multiply a block's partial sum.

    @raise Nx_array.Refused
      with [Shape_mismatch] if the shapes do not fit, and with [Overlapping] if
      [out] shares memory with an input.
    @raise Invalid_argument
      if [dtype] is [Bool] or [Bit], or if scales or zero points are complex, or
      are floats while [dtype] is an integer. *)

(** {1 Operators} *)

(** Operators. Open it locally, since it hides integer arithmetic. *)
module Infix : sig
  val ( + ) : ('v, 's) t -> ('v, 's) t -> ('v, 's) t
  (** [a + b] is [add a b]. *)

  val ( - ) : ('v, 's) t -> ('v, 's) t -> ('v, 's) t
  (** [a - b] is [sub a b]. *)

  val ( * ) : ('v, 's) t -> ('v, 's) t -> ('v, 's) t
  (** [a * b] is [mul a b]. *)

  val ( / ) : ('v, 's) t -> ('v, 's) t -> ('v, 's) t
  (** [a / b] is [div a b]. *)

  val ( ~- ) : ('v, 's) t -> ('v, 's) t
  (** [-a] is [neg a]. *)

  val ( +$ ) : ('v, 's) t -> 'v -> ('v, 's) t
  (** [a +$ x] is [a + scalar (dtype a) x]. *)

  val ( -$ ) : ('v, 's) t -> 'v -> ('v, 's) t
  (** [a -$ x] is [a - scalar (dtype a) x]. *)

  val ( *$ ) : ('v, 's) t -> 'v -> ('v, 's) t
  (** [a *$ x] is [a * scalar (dtype a) x]. *)

  val ( /$ ) : ('v, 's) t -> 'v -> ('v, 's) t
  (** [a /$ x] is [a / scalar (dtype a) x]. *)

  val ( *@ ) : ('v, 's) t -> ('b, 'u) t -> ('v, 's) t
  (** [a *@ b] is {!matmul}, in [a]'s dtype. *)
end

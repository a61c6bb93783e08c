(** The language. [Nx_array_kernel] includes this module.

    Its names shadow the standard library's operators, so open it locally. A
    statement is a [unit expr]. OCaml's own [let], functions and lists run when
    the kernel is built: an expression that is used twice is computed twice,
    unless {!( let* )} names it.

    A tree of more than 50,000 nodes, or nested more than 100 deep, is
    [Invalid_argument]. Statements in sequence do not nest. *)

(** {1 Types} *)

type 'a ty = 'a Node.typed_ty
type 'a expr = 'a Node.typed
type i32 = [ `I32 ]
type i64 = [ `I64 ]
type f16 = [ `F16 ]
type f32 = [ `F32 ]
type f64 = [ `F64 ]
type boolean = [ `Boolean ]
type integer = [ i32 | i64 ]
type real = [ f16 | f32 | f64 ]
type number = [ integer | real ]
type scalar = [ number | boolean ]

val i32 : i32 ty
val i64 : i64 ty
val f16 : f16 ty
val f32 : f32 ty
val f64 : f64 ty
val boolean : boolean ty

(** {1 Literals} *)

val int : int -> i32 expr
(** [int n] is [n].

    @raise Invalid_argument if it does not fit. *)

val int64 : int64 -> i64 expr

val float : float -> f32 expr
(** [float x] is [x], rounded once. So are {!half} and {!double}. *)

val half : float -> f16 expr
val double : float -> f64 expr
val bool : bool -> boolean expr
val unit : unit expr

val cast : ([< scalar ] as 'a) ty -> [< scalar ] expr -> 'a expr
(** [cast ty x] converts by the rule of [Nx_array.Ops.cast]. *)

(** {1 Integers}

    Arithmetic wraps. Division truncates, and both it and [mod] give 0 for a
    divisor of 0. A shift's count is taken modulo the width. *)

type 'a operator := 'a expr -> 'a expr -> 'a expr

val ( + ) : [< integer ] operator
val ( - ) : [< integer ] operator
val ( * ) : [< integer ] operator
val ( / ) : [< integer ] operator
val ( mod ) : [< integer ] operator
val ( land ) : [< integer ] operator
val ( lor ) : [< integer ] operator
val ( lxor ) : [< integer ] operator
val ( lsl ) : [< integer ] operator
val ( lsr ) : [< integer ] operator
val ( asr ) : [< integer ] operator
val lnot : ([< integer ] as 'a) expr -> 'a expr

(** {1 Floats}

    Every operation rounds as it is written: nothing fuses [a *. b +. c]. *)

type 'a math := 'a expr -> 'a expr

val ( +. ) : [< real ] operator
val ( -. ) : [< real ] operator
val ( *. ) : [< real ] operator
val ( /. ) : [< real ] operator
val sqrt : [< real ] math
val exp : [< real ] math
val log : [< real ] math
val fma : ([< real ] as 'a) expr -> 'a expr -> 'a expr -> 'a expr

val intrinsic : string -> ([< real ] as 'a) expr list -> 'a expr
(** [intrinsic name arguments] is the function of that name, with the same bits
    as [Nx_array.Ops] gives, on every device:
    - of one argument, [sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin
      cos tan asin acos atan sinh cosh tanh erf sigmoid silu gelu floor ceil
      trunc rint fabs];
    - of two, [pow atan2 hypot fmod copysign];
    - of three, [fma].

    @raise Invalid_argument for another name or number of arguments. *)

(** {1 Any number} *)

val neg : ([< number ] as 'a) expr -> 'a expr

val min : [< number ] operator
(** [min] and {!max} are [Nx_array.Ops.minimum] and [maximum]: a NaN wins. *)

val max : [< number ] operator

type 'a test := 'a expr -> 'a expr -> boolean expr

val ( = ) : [< scalar ] test
val ( <> ) : [< scalar ] test
val ( < ) : [< number ] test
val ( <= ) : [< number ] test
val ( > ) : [< number ] test
val ( >= ) : [< number ] test

(** {1 Control}

    Operands are evaluated from left to right. [&&], [||] and [if_] evaluate
    only what they need. *)

val ( && ) : boolean operator
val ( || ) : boolean operator
val not : boolean expr -> boolean expr
val if_ : boolean expr -> 'a expr -> 'a expr -> 'a expr

val when_ : boolean expr -> unit expr -> unit expr
(** [when_ c body] is [if_ c body unit]. *)

val ( let* ) : 'a expr -> ('a expr -> 'b expr) -> 'b expr
(** [let* x = e in body] computes [e] once. [let* _ = e in body] runs [e] for
    its effect. *)

val named : string -> 'a expr -> 'a expr
(** [named name e] is [e]. A variable that is bound to it is called [name] in
    source, reports and errors. Any text is safe as a name, here and elsewhere.
*)

val seq : unit expr list -> unit expr
(** [seq statements] runs them in order. *)

val for_ :
  ?name:string ->
  ([< integer ] as 'a) expr ->
  'a expr ->
  ('a expr -> unit expr) ->
  unit expr
(** [for_ first stop body] runs [body i] from [first] up to, and not including,
    [stop]. Both bounds are evaluated once. *)

val while_ : boolean expr -> unit expr -> unit expr

val return : unit expr
(** [return] ends the thread, or the helper that it is in if that gives [unit].
    For other helpers, see {!helper_with_return}. *)

(** {1 Mutable variables} *)

type 'a place = 'a Node.place
(** A mutable variable, an element of a writable array, or a field of those. *)

val ( let& ) : 'a expr -> ('a place -> 'b expr) -> 'b expr
(** [let& x = e in body] makes a mutable variable that starts as [e]. *)

val ( ! ) : 'a place -> 'a expr
val ( := ) : 'a place -> 'a expr -> unit expr

(** {1 Arrays}

    An array here is flat: [Shaped] has those with axes. An access is proved inside it before a launch, or is
    checked as it runs: see {!Run.launch}. *)

type ('a, 'access) array
(** ['access] is [[ `Read ]] or [[ `Write ]], which also reads. *)

val ( .%() ) : ('a, _) array -> [< integer ] expr -> 'a expr

val ( .%()<- ) :
  ('a, [ `Write ]) array -> [< integer ] expr -> 'a expr -> unit expr

val at : ('a, [ `Write ]) array -> [< integer ] expr -> 'a place
(** [at a i] is the place that [a.%(i)] reads. *)

val length : _ array -> i32 expr
(** [length a] is the number of elements. A launch refuses an array too long for
    it. *)

val length64 : _ array -> i64 expr

val private_array :
  string -> 'a ty -> int -> (('a, [ `Write ]) array -> 'b expr) -> 'b expr
(** [private_array name ty n body] gives each thread [n] zeros of its own. *)

val threadgroup_array :
  string -> 'a ty -> int -> (('a, [ `Write ]) array -> 'b expr) -> 'b expr
(** [threadgroup_array name ty n body] gives each group [n] elements to share,
    with unspecified contents. *)

(** {1 Threads} *)

type axis = X | Y | Z

val global_id : axis -> i32 expr
(** [global_id axis] is the thread's position in the grid. *)

val local_id : axis -> i32 expr
(** [local_id axis] is the thread's position in its group. *)

val group_id : axis -> i32 expr
(** [group_id axis] is its group's position among the groups. *)

val group_size : axis -> i32 expr
(** [group_size axis] is in threads, as is {!grid_size}. *)

val grid_size : axis -> i32 expr
val group_count : axis -> i32 expr

val barrier : unit expr
(** [barrier] waits for the whole group, and makes its writes visible within it.
    Every thread of a group must reach the same barriers. *)

type update = Add | Sub | Min | Max | And | Or | Xor | Exchange

val atomic : update -> ([< integer ] as 'a) place -> 'a expr -> 'a expr
(** [atomic update (at a i) x] updates the element with [x], and is the element
    as it was. It orders no other access.

    @raise Invalid_argument
      unless [a] is in device or threadgroup memory, and stores its own type. *)

val compare_and_swap :
  ([< integer ] as 'a) place -> seen:'a expr -> 'a expr -> 'a expr
(** [compare_and_swap place ~seen x] is the {!atomic} that stores [x] if the
    element is [seen]. *)

(** {1 Records and variants}

    They are laid out as C structs. A [boolean] member is a 4-byte integer, and
    a variant is a 4-byte tag, from 0, and then the union of its payloads. *)

type 'm members
(** Named members, whose values are the nested pairs ['m]. *)

val member : string -> 'a ty -> 'a expr members
val ( ** ) : 'a members -> 'b members -> ('a * 'b) members
val no_member : unit members

type 'm record

val record : string -> 'm members -> 'm record ty
(** [record "point" (member "x" f32 ** member "y" f32)] is a new type. *)

val complex64 : (f32 expr * f32 expr) record ty
(** [complex64] and {!complex128} are the records that complex arrays hold: the
    real part, then the imaginary one. *)

val complex128 : (f64 expr * f64 expr) record ty

val make : 'm record ty -> 'm -> 'm record expr
(** [make point (x, y)] is the record of these fields. *)

val fields : 'm record ty -> 'm record expr -> 'm
(** [fields point p] reads each field of [p]. *)

val field : 'm record ty -> ('m -> 'a expr) -> 'm record place -> 'a place
(** [field point fst p] is the place of [p]'s first field. *)

type 'p variant
type ('p, 'm) case
type ('p, 'own, 'cases) cases

val case : string -> 'm members -> ('p, 'm, ('p, 'm) case) cases

val ( ++ ) :
  ('p, 'a, 'x) cases -> ('p, 'b, 'y) cases -> ('p, 'a * 'b, 'x * 'y) cases

val variant : string -> ('p, 'p, 'cases) cases -> 'p variant ty * 'cases
(** [variant "option" (case "None" no_member ++ case "Some" (member "x" f32))]
    is a new type, and its cases as nested pairs. *)

val inject : ('p, 'm) case -> 'm -> 'p variant expr
(** [inject case payloads] is the variant of that case. *)

type ('p, 'a) arm

val on : ('p, 'm) case -> ('m -> 'a expr) -> ('p, 'a) arm

val match_ : 'p variant expr -> ('p, 'a) arm list -> 'a expr
(** [match_ v arms] evaluates [v] once, and then the arm for its case.

    @raise Invalid_argument unless there is exactly one arm for each case. *)

(** {1 Parameters}

    ['use] says where a parameter may stand: in a [`Kernel], a [`Map] or a
    [`Helper]. *)

type ('p, 'use) parameter = ('p, 'use) Node.parameter

val value : string -> 'a ty -> ('a expr, _) parameter
(** [value name ty] is one value. Only a helper's may be a record or a variant.
*)

val element : string -> 'a ty -> ('a expr, [ `Map ]) parameter
(** [element name ty] is each element of an array of any dtype, cast to [ty]. *)

val input :
  ?dtype:Nx_array.Dtype.any ->
  string ->
  'a ty ->
  (('a, [ `Read ]) array, [ `Kernel ]) parameter
(** [input name ty] is a contiguous array, whose elements are cast from [dtype].
    That defaults to [ty]'s own. Records and variants come as [Uint8] bytes. *)

val output :
  ?dtype:Nx_array.Dtype.any ->
  string ->
  'a ty ->
  (('a, [ `Write ]) array, [ `Kernel ]) parameter
(** [output] is {!input} for an array that is written. *)

type ('f, 'r, 'use) parameters
(** The parameters of a body of type ['f], which gives an ['r expr]. *)

val ( @-> ) :
  ('p, 'use) parameter ->
  ('f, 'r, 'use) parameters ->
  ('p -> 'f, 'r, 'use) parameters

val nil : ('r expr, 'r, _) parameters

(** {1 Definitions}

    Each raises [Invalid_argument] if a variable has escaped its scope, or a
    limit is passed. *)

val helper : string -> ('f, _, [ `Helper ]) parameters -> 'f -> 'f
(** [helper name parameters body] is [body] as a function of the source, emitted
    once however often it is called. [body] may use the arrays and the immutable
    variables that are in scope. *)

val helper_with_return :
  string ->
  ('f, 'r, [ `Helper ]) parameters ->
  (('r expr -> unit expr) -> 'f) ->
  'f
(** [helper_with_return] is {!helper}, whose body is first given the statement
    that returns from it. *)

type kernel

val kernel : string -> ('f, unit, [ `Kernel ]) parameters -> 'f -> kernel
(** [kernel name parameters body] is what each thread of a grid runs. *)

type map

val map : string -> ('f, _, [ `Map ]) parameters -> 'f -> map
(** [map name parameters body] is the value of each element of an output. It has
    no grid, and at most 17 {!element} parameters. [Along] adds reductions to
    it, and [Maps] its index and more outputs. *)

val to_string : _ expr -> string
(** [to_string e] is [e] as errors show it. *)

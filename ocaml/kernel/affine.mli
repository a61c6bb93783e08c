(** Indices as [Σ cᵢ·aᵢ + c₀].

    An {e atom} [aᵢ] is a loop variable, or a piece that varies by thread, such
    as [global_id X / n]. A coefficient is a {!Polynomial} of things that are
    the same for every thread and iteration. Forms are normal: sorted, with
    nothing repeated and no zero.

    Atoms are equal when they are written alike, so this is no decision
    procedure: [t / n * n + t mod n] is not [t]. *)

type index := Language.i32 Language.expr

(** Integer combinations of products of uniform expressions: values, sizes,
    lengths, and opaque pieces such as [(k + 15) / 16]. *)
module Polynomial : sig
  type t

  val constant : int -> t
  (** [constant n] is [n]. *)

  val is_zero : t -> bool
  (** [is_zero p] is [equal p (constant 0)]. *)

  val is_one : t -> bool
  (** [is_one p] is [equal p (constant 1)]. *)

  val equal : t -> t -> bool
  (** [equal p q] is whether they have the same normal form. *)

  val mul : t -> t -> t
  (** [mul p q] is their product.

      @raise Invalid_argument
        if it overflows 64 bits, or multiplies out to more than 32 terms or 16
        factors. *)

  val div : t -> t -> t option
  (** [div p m] is the exact quotient, if [m] is one monomial that divides every
      term of [p]. *)

  val to_int : t -> int option
  (** [to_int p] is the value of a constant [p]. *)

  val to_expr : t -> index
  (** [to_expr p] computes [p]. *)
end

type t

(** Why an index has no form, with the part of it that is at fault, as
    {!Language.to_string} shows it. *)
type error =
  | Not_affine of string
      (** A product of varying terms, a division, a remainder, a shift or a bit
          operation, on a loop variable; or a coefficient that overflows. *)
  | Data_dependent of string  (** It reads memory, or calls a helper. *)
  | Unknown_variable of string
  | Wide_index of string  (** A 64-bit part, even under a narrowing cast. *)

val variable : string -> index
(** [variable name] is a new variable, for an index outside any kernel. *)

val of_expr :
  ?uniform:index list ->
  ?atoms:index list ->
  [< Language.integer ] Language.expr ->
  (t, error) result
(** [of_expr ~uniform ~atoms e] is the form of [e], once its [let*]s are
    inlined. The lists class its other variables, mutable or not, and one in
    neither is rejected. A uniform sum that multiplies an atom stays one factor,
    so that [k + pad] still divides [row * (k + pad)].

    @raise Invalid_argument if a list holds other than variables. *)

val of_terms : (index * Polynomial.t) list -> Polynomial.t -> t
(** [of_terms terms c] is [c] plus each atom times its coefficient.

    @raise Invalid_argument if a coefficient overflows. *)

val atoms : t -> index list
(** [atoms f] is those whose coefficient is not zero. *)

val coefficient : t -> index -> Polynomial.t
(** [coefficient f atom] is zero if [f] lacks [atom]. *)

val constant : t -> Polynomial.t
(** [constant f] is [c₀]. *)

val without : index list -> t -> t
(** [without atoms f] is [f] less the terms of [atoms]. *)

val is_uniform : t -> bool
(** [is_uniform f] is whether [f] has no atom. *)

val equal : t -> t -> bool
(** [equal f g] is whether they have the same normal form. *)

val to_expr : t -> index
(** [to_expr f] computes [f]. *)

(** {1 Layouts} *)

val to_layout :
  ?uniform:(index * int) list -> (index * int) list -> t -> Nx_array.Layout.t
(** [to_layout ~uniform axes f] maps each index to [f]'s value there. It has one
    axis for each atom and extent of [axes], in that order. [uniform] gives
    values to the coefficients' variables.

    @raise Invalid_argument
      if an atom or a value is missing, or as [Nx_array.Layout.v] does. *)

val of_layout : index list -> Nx_array.Layout.t -> t
(** [of_layout atoms l] is [l]'s position, with one of [atoms] for each axis.

    @raise Invalid_argument if their number is not [l]'s rank. *)

val view :
  ?uniform:(index * int) list ->
  (index * int) list ->
  t ->
  ('v, 's) Nx_array.t ->
  ('v, 's) Nx_array.t
(** [view ~uniform axes f a] is the view that has [a]'s element [f], counting in
    C order, at each index: see {!to_layout}.

    @raise Invalid_argument also if [a] is not contiguous, or [f] leaves it. *)

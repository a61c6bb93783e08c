(** A small test harness. A suite registers its tests, then calls {!run}. *)

val test : string -> (unit -> unit) -> unit
(** [test name f] registers a test, which fails if [f] raises. *)

val run : unit -> 'a
(** [run ()] runs the tests whose names contain the first command-line argument,
    if any, in order. It prints the totals and exits. *)

exception Failed of string
(** What a check raises when it does not hold. *)

val fail : ('a, unit, string, 'b) format4 -> 'a
(** [fail format ...] fails the current test. *)

val that : string -> bool -> unit
(** [that claim holds] fails with [claim] unless [holds]. *)

val equal : ('a -> string) -> expected:'a -> 'a -> unit
(** [equal show ~expected actual] compares with [compare], so NaN equals NaN. *)

val int : expected:int -> int -> unit
val string : expected:string -> string -> unit
val ints : expected:int array -> int array -> unit
val floats : expected:float array -> float array -> unit

val same_floats : expected:float array -> float array -> unit
(** [same_floats] is as {!floats}, but tells zeros apart by their signs. *)

val unclaimed : _ Nx_array.t -> unit
(** [unclaimed a] fails if there is a claim on [a]'s memory. *)

val contains : string -> string -> bool
(** [contains text part] is whether [part] occurs in [text]. *)

(** Each of these fails unless the function raises that exception, with every
    string of [saying] in its message. *)

val invalid : ?saying:string list -> (unit -> 'a) -> unit
val refused : ?saying:string list -> Nx_array.answer -> (unit -> 'a) -> unit
val lost : ?saying:string list -> (unit -> 'a) -> unit
val bad_file : ?saying:string list -> (unit -> 'a) -> unit
val sys_error : ?saying:string list -> (unit -> 'a) -> unit
val failure : ?saying:string list -> (unit -> 'a) -> unit

val remove : string -> unit
(** [remove path] removes a file, or a folder and all that it holds. *)

val with_folder : (string -> 'a) -> 'a
(** [with_folder f] runs [f] on a fresh folder, and then removes that. *)

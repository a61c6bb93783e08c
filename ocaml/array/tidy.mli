(** Freeing a computation's temporaries at once. [Nx_array] includes this
    module. *)

val tidy : (unit -> ('v, 's) Strided.t) -> ('v, 's) Strided.t
(** [tidy f] is [f ()]. When [f] returns or raises, the memory of each array
    that it created, copied or computed on this thread is freed, except the
    result's, which passes to the enclosing [tidy]. Using a freed array is
    [Refused], so whatever is stored for later, such as a cache or a [lazy]
    table, needs {!keep}. That goes for what a signal handler or a finaliser
    makes meanwhile too.

    It keeps nothing alive, and never waits for pending work. It spares memory
    that existed before, even if donated; what is loaded, imported or made by
    [Buffer]; arenas' arrays and streams' chunks; and memory that is held
    exclusively. Other threads and domains are outside it. An effect that leaves
    [f] suspends it, so it does not catch another fiber's arrays. *)

val tidy_all : (unit -> 'a) -> 'a
(** [tidy_all f] is {!tidy} for a result that holds no array. *)

val tidy_with : ('a -> Strided.any list) -> (unit -> 'a) -> 'a
(** [tidy_with arrays f] is {!tidy} for any result, whose arrays [arrays]
    lists. *)

val keep : ('v, 's) Strided.t -> ('v, 's) Strided.t
(** [keep a] is [a], whose whole memory no {!tidy} will now free. *)

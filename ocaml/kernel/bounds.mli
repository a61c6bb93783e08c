(** Why an access is checked as it runs. A check keeps a loop from vectorising,
    and makes a launch on a GPU wait for its kernel. *)

val report :
  Language.kernel ->
  grid:int array ->
  ?group:int array ->
  Run.argument list ->
  (Run.access * string option) list
(** [report kernel ~grid ~group arguments] is {!Run.report}, with the reason why
    such a launch would not prove each access, or [None] if it would. It runs
    nothing. An access that the launch would refuse has that as its reason. *)

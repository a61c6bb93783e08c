type t

external begin_ : Strided.any list -> Strided.any list -> t
  = "nx_ml_work_start"

external view : t -> ('v, 's) Strided.t -> ('v, 's) Strided.t
  = "nx_ml_work_view"

external finish : t -> unit = "nx_ml_work_finish"
external fail : t -> string -> unit = "nx_ml_work_fail"

let start ~written ~read = begin_ written read

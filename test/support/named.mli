(** The functions of [Nx_array.Ops] by name, for programs that are told what to
    run. *)

val call :
  string ->
  ('v, 's) Nx_array.Dtype.t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ?number:float ->
  ?out:Nx_array.any ->
  Nx_array.any list ->
  Nx_array.any
(** [call name dtype inputs] applies the function. [dtype] is the one that it
    takes if it takes any, and otherwise that of the last input. A function of
    one axis gets the first of [axes]. [number] is the correction, or epsilon.
    The inputs after the first are a norm's scale and bias, or [clamp]'s bounds
    as arrays of rank 0; or the indices and then a scatter's source, the mask,
    the padding, or the sorted vector. A scatter updates [out], or else a copy
    of the first input. [axes] are also [pad]'s widths, or [top_k]'s axis and
    [k]. [keep_dims] also stands for descending, largest and the right side. *)

val maths : string list
(** The maths functions of one argument. *)

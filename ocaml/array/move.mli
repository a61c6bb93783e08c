(** Changes of layout that leave the elements where they are. A negative axis
    counts from the end. *)

type range = { start : int; count : int; step : int }
(** [count] indices from [start]. A negative [step] walks backwards. *)

type window = { axis : int; size : int; stride : int; dilation : int }
(** Windows of [size] elements, [dilation] apart, that start every [stride]. *)

type t =
  | Reshape of int array
  | Broadcast of int array  (** By NumPy's rule. *)
  | Permute of int array  (** Result axis [i] is source axis [p.(i)]. *)
  | Slice of range array  (** One range for each axis. *)
  | Window of window array
      (** On increasing axes. Each such axis becomes the count of windows that
          fit, and one axis of [size] for each window is appended. If none
          fits, the count is 0. *)

val shape : t -> int array -> int array
(** [shape m s] is the shape that [m] gives an array of shape [s].

    @raise Invalid_argument if [m] does not fit [s]. *)

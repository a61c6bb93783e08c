type range = { start : int; count : int; step : int }
type window = { axis : int; size : int; stride : int; dilation : int }

type t =
  | Reshape of int array
  | Broadcast of int array
  | Permute of int array
  | Slice of range array
  | Window of window array

external extents : t -> int array -> int list = "nx_ml_move_shape"

let shape move shape = Array.of_list (extents move shape)

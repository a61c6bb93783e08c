(* The 64-bit words of rust/core/src/layout.rs: flags, offset, count, the two
   ends of the span, then the extents and the strides. *)
type t = string

let header = 5
let word layout i = Int64.to_int (String.get_int64_le layout (8 * i))
let max_rank = 32
let max_numel = 1 lsl 53
let rank layout = ((String.length layout / 8) - header) / 2
let is_contiguous layout = word layout 0 land 1 <> 0
let is_distinct layout = word layout 0 land 2 <> 0
let offset layout = word layout 1
let numel layout = word layout 2
let span layout = (word layout 3, word layout 4)
let shape layout = Array.init (rank layout) (fun i -> word layout (header + i))

let strides layout =
  Array.init (rank layout) (fun i -> word layout (header + rank layout + i))

external contiguous : int array -> t = "nx_ml_layout_contiguous"
external make : int -> int array -> int array -> t = "nx_ml_layout_v"
external dim : t -> int -> int = "nx_ml_layout_dim"
external stride : t -> int -> int = "nx_ml_layout_stride"
external move : Move.t -> t -> t option = "nx_ml_layout_move"
external coalesced : t array -> t list = "nx_ml_layout_coalesce"
external to_string : t -> string = "nx_ml_layout_to_string"

let v ?(offset = 0) ~strides shape = make offset strides shape
let coalesce layouts = Array.of_list (coalesced layouts)
let equal = String.equal
let hash = String.hash
let pp ppf layout = Format.pp_print_string ppf (to_string layout)

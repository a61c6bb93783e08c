type ('v, 's) t = {
  dtype : ('v, 's) Dtype.t;
  layout : Layout.t;
  buffer : Buffer.t;
}

type any = Any : ('v, 's) t -> any [@@unboxed]

module Stubs = struct
  external check : _ Dtype.t -> Layout.t -> Buffer.t -> unit
    = "nx_ml_check_array"

  external layout : int array -> Layout.t = "nx_ml_create_layout"

  external buffer : Device.t -> _ Dtype.t -> Layout.t -> Buffer.t
    = "nx_ml_create_buffer"

  external zeros : Device.t -> ('v, 's) Dtype.t -> int array -> ('v, 's) t
    = "nx_ml_zeros"

  external full : Device.t -> ('v, 's) Dtype.t -> int array -> 'v -> ('v, 's) t
    = "nx_ml_full"

  external arange :
    Device.t -> ('v, 's) Dtype.t -> int -> int -> int -> ('v, 's) t
    = "nx_ml_arange"

  external linspace :
    Device.t -> (float, 's) Dtype.t -> float -> float -> int -> (float, 's) t
    = "nx_ml_linspace"

  external dim : Layout.t -> int -> int = "nx_ml_dim"
  external unsqueeze : int -> Layout.t -> Layout.t = "nx_ml_unsqueeze"
  external swap_axes : int -> int -> Layout.t -> Layout.t = "nx_ml_swap_axes"
  external donate : string -> Buffer.t -> Buffer.t option = "nx_ml_donate"
  external move : Move.t -> Layout.t -> Layout.t option = "nx_ml_move"
  external reshape : int array -> Layout.t -> Layout.t = "nx_ml_reshape"
  external permute : int array -> Layout.t -> Layout.t = "nx_ml_permute"
  external transpose : Layout.t -> Layout.t = "nx_ml_transpose"
  external broadcast : int array -> Layout.t -> Layout.t = "nx_ml_broadcast"
  external index : int -> int -> Layout.t -> Layout.t = "nx_ml_index"

  external slice :
    int -> int option -> int option -> int -> Layout.t -> Layout.t
    = "nx_ml_slice"
end

let v dtype layout buffer =
  Stubs.check dtype layout buffer;
  { dtype; layout; buffer }

let create ?(device = Device.host) dtype shape =
  let layout = Stubs.layout shape in
  { dtype; layout; buffer = Stubs.buffer device dtype layout }

let zeros ?(device = Device.host) dtype shape = Stubs.zeros device dtype shape
let full ?(device = Device.host) dtype shape x = Stubs.full device dtype shape x

let arange ?(device = Device.host) ?(start = 0) ?(step = 1) dtype stop =
  Stubs.arange device dtype start stop step

let linspace ?(device = Device.host) dtype first last count =
  Stubs.linspace device dtype first last count

external scalar : ('v, 's) Dtype.t -> 'v -> ('v, 's) t = "nx_ml_scalar"

external of_array : ('v, 's) Dtype.t -> int array -> 'v array -> ('v, 's) t
  = "nx_ml_of_array"

external get : ('v, 's) t -> int array -> 'v = "nx_ml_get"
external set : ('v, 's) t -> int array -> 'v -> unit = "nx_ml_set"
external equal : ('v, 's) t -> ('v, 's) t -> bool = "nx_ml_equal"

let dtype a = a.dtype
let layout a = a.layout
let buffer a = a.buffer
let device a = Buffer.device a.buffer
let shape a = Layout.shape a.layout
let rank a = Layout.rank a.layout
let numel a = Layout.numel a.layout
let dim a axis = Stubs.dim a.layout axis

let init dtype extents f =
  let a = create dtype extents in
  let extents = shape a in
  let index = Array.make (Array.length extents) 0 in
  let rec fill axis =
    if axis = Array.length extents then set a index (f (Array.copy index))
    else
      for i = 0 to extents.(axis) - 1 do
        index.(axis) <- i;
        fill (axis + 1)
      done
  in
  if Layout.numel a.layout > 0 then fill 0;
  a

let expect : type v s. (v, s) Dtype.t -> any -> (v, s) t =
 fun wanted (Any a) ->
  match Dtype.equal_witness wanted a.dtype with
  | Some Equal -> a
  | None ->
      Printf.ksprintf invalid_arg "Nx_array.expect: the array is %s, not %s"
        (Dtype.name a.dtype) (Dtype.name wanted)

let donate ~why a =
  Option.map (fun buffer -> { a with buffer }) (Stubs.donate why a.buffer)

(* A movement reaches only positions that the layout did, so it needs no check
   against the buffer. *)
let moved a layout = { a with layout }
let move movement a = Option.map (moved a) (Stubs.move movement a.layout)
let reshape shape a = moved a (Stubs.reshape shape a.layout)
let permute axes a = moved a (Stubs.permute axes a.layout)
let transpose a = moved a (Stubs.transpose a.layout)
let swap_axes i j a = moved a (Stubs.swap_axes i j a.layout)
let unsqueeze ~axis a = moved a (Stubs.unsqueeze axis a.layout)
let broadcast shape a = moved a (Stubs.broadcast shape a.layout)
let index ~axis i a = moved a (Stubs.index axis i a.layout)

let slice ~axis ?start ?stop ?(step = 1) a =
  moved a (Stubs.slice axis start stop step a.layout)

external bitcast : ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
  = "nx_ml_bitcast"

external copy : ('v, 's) t -> ('v, 's) t = "nx_ml_copy"

let contiguous a = if Layout.is_contiguous a.layout then a else copy a

external to_device : Device.t -> ('v, 's) t -> ('v, 's) t = "nx_ml_to_device"
external transfer : src:('v, 's) t -> dst:('v, 's) t -> unit = "nx_ml_transfer"

external of_bigarray :
  ('v, 's, Bigarray.c_layout) Bigarray.Genarray.t -> ('v, 's) t
  = "nx_ml_of_bigarray"

external to_bigarray :
  ('v, 's) Bigarray.kind ->
  ('v, 's) t ->
  ('v, 's, Bigarray.c_layout) Bigarray.Genarray.t = "nx_ml_to_bigarray"

type t

external read : Load_mode.load_mode -> string -> t = "nx_ml_checkpoint_open"
external names : t -> string list = "nx_ml_checkpoint_names"
external metadata : t -> (string * string) list = "nx_ml_checkpoint_metadata"

external description : t -> string -> string * int list
  = "nx_ml_checkpoint_describe"

external stored : t -> string -> Dtype.any option -> Strided.any
  = "nx_ml_checkpoint_find"

let open_ ?(mode = Load_mode.Copy) path = read mode path
let find checkpoint name = stored checkpoint name None

let describe checkpoint name =
  let dtype, shape = description checkpoint name in
  (dtype, Array.of_list shape)

(* [f a], with [a] freed at once: a model's worth of these would otherwise wait
   for the collector. *)
let replace f a =
  let result = Tidy.keep (f a) in
  Buffer.free (Strided.buffer a);
  result

let on device a =
  if Device.equal device (Strided.device a) then a
  else replace (Strided.to_device device) a

let get ?device dtype checkpoint name =
  let (Any a) = stored checkpoint name (Some (Any dtype)) in
  if Dtype.equal dtype (Strided.dtype a) then
    let a = Strided.expect dtype (Any a) in
    match device with None -> a | Some device -> on device a
  else
    (* It is cast on the host, which gives the bits that a GPU would, and needs
       no compiler. *)
    let cast = replace (Ops.cast dtype) (on Device.host a) in
    on (Option.value device ~default:Device.host) cast

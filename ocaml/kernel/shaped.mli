(** A kernel's arrays with axes: they have named extents and any strides, and
    are indexed by coordinates.

    {[
      let transpose =
        let open Nx_array_kernel in
        let open Shaped in
        let m = extent "m" and n = extent "n" in
        kernel "transpose"
          (output "b" f32 [ n; m ] @-> input "a" f32 [ m; n ] @-> nil)
          (fun b a ->
            let i = global_id X and j = global_id Y in
            b.%{j; i} <- a.%{i; j})
    ]}

    A launch reads the extents from its arguments. It raises [Nx_array.Refused]
    with [Shape_mismatch], naming the array and the extent, if they disagree.
    Each coordinate is proved, or checked, against its own axis.

    One array may be both an input and an output only if it is proved that each
    thread reads, through the input, just what it alone writes, and reads it
    first. Otherwise the launch is refused with [Overlapping]. *)

open Language

type ('a, 'access) t

val extent : string -> i32 expr
(** [extent name] is the extent of that name, in a shape or in a body. Some
    array of the kernel must have it alone along an axis. *)

val input :
  ?dtype:Nx_array.Dtype.any ->
  string ->
  'a ty ->
  i32 expr list ->
  (('a, [ `Read ]) t, [ `Kernel ]) parameter
(** [input name ty shape] is an array whose elements are cast from [dtype],
    which defaults to [ty]'s own. Each entry of [shape] is arithmetic on extents
    and literals, such as [n - int 2]. *)

val output :
  ?dtype:Nx_array.Dtype.any ->
  string ->
  'a ty ->
  i32 expr list ->
  (('a, [ `Write ]) t, [ `Kernel ]) parameter
(** [output] is {!input} for an array that is written. *)

val ( .%{} ) : ('a, _) t -> [< integer ] expr -> 'a expr
val ( .%{}<- ) : ('a, [ `Write ]) t -> [< integer ] expr -> 'a expr -> unit expr

val ( .%{;..} ) : ('a, _) t -> [< integer ] expr Array.t -> 'a expr
(** [a.%{i; j}] is the element at those coordinates.

    @raise Invalid_argument unless there is one for each axis. *)

val ( .%{;..}<- ) :
  ('a, [ `Write ]) t -> [< integer ] expr Array.t -> 'a expr -> unit expr

val at : ('a, [ `Write ]) t -> [< integer ] expr Array.t -> 'a place
(** [at a [| i; j |]] is the place that [a.%{i; j}] reads. *)

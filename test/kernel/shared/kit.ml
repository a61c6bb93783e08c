type launcher =
  Nx_array_kernel.kernel ->
  grid:int array ->
  ?group:int array ->
  Nx_array_kernel.argument list ->
  unit

type ints = (int32, Bigarray.int32_elt) Nx_array.t
type floats = (float, Bigarray.float32_elt) Nx_array.t

let ints values = Arrays.vector Int32 (Array.map Int32.of_int values)
let floats values = Arrays.vector Float32 values
let zeros n = Nx_array.zeros Int32 [| n |]
let to_ints a = Array.map Int32.to_int (Nx_array.to_array a)
let single x = Int32.float_of_bits (Int32.bits_of_float x)

let scratch = Filename.temp_dir "nx_array_kernel" ""

let () =
  Unix.putenv "XDG_CACHE_HOME" scratch;
  at_exit (fun () -> Check.remove scratch)

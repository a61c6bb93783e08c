type launcher =
  Nx_array_kernel.kernel ->
  grid:int array ->
  ?group:int array ->
  Nx_array_kernel.argument list ->
  unit

type ints = (int32, Bigarray.int32_elt) Nx_array.t
type floats = (float, Bigarray.float32_elt) Nx_array.t

let vector dtype values =
  Nx_array.of_array dtype [| Array.length values |] values

let ints values = vector Int32 (Array.map Int32.of_int values)
let floats values = vector Float32 values
let zeros n = Nx_array.zeros Int32 [| n |]
let to_ints a = Array.map Int32.to_int (Nx_array.to_array a)
let single x = Int32.float_of_bits (Int32.bits_of_float x)

let same_floats ~expected actual =
  let show x = if Float.is_nan x then "nan" else Printf.sprintf "%h" x in
  Check.int ~expected:(Array.length expected) (Array.length actual);
  expected
  |> Array.iteri @@ fun i x ->
     if show x <> show actual.(i) then
       Check.fail "element %d is %s, not %s" i (show actual.(i)) (show x)

let pick random choices =
  List.nth choices (Random.State.int random (List.length choices))

let scratch = Filename.temp_dir "nx_array_kernel" ""

let () =
  Unix.putenv "XDG_CACHE_HOME" scratch;
  at_exit @@ fun () ->
  ignore (Sys.command (Filename.quote_command "rm" [ "-rf"; scratch ]))

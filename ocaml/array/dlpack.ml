external lend : ('v, 's) Strided.t -> int = "nx_ml_dlpack_export"
external take_over : int -> Strided.any = "nx_ml_dlpack_import"

let export a = Nativeint.of_int (lend a)
let unsafe_import tensor = take_over (Nativeint.to_int tensor)

type t = (float, Bigarray.float32_elt) Nx_array.t

external axpy : t -> float -> t -> t -> Nx_array.answer = "starter_axpy"
external relu : t -> t -> Nx_array.answer = "starter_relu"

let axpy ~out a x y =
  Nx_array.check "Starter.axpy" (axpy out a x y) [ Any out; Any x; Any y ]

let relu ~out x = Nx_array.check "Starter.relu" (relu out x) [ Any out; Any x ]

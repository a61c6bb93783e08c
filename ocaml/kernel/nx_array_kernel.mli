(** Data-parallel kernels, written once as typed OCaml values, and compiled for
    the host or a GPU.

    {[
      module K = Nx_array_kernel

      let axpy =
        K.(
          map "axpy"
            (value "a" f32 @-> element "x" f32 @-> element "y" f32 @-> nil)
            (fun a x y -> (a *. x) +. y))

      let run x y = K.apply axpy ~out:y [ Float 2.; Array x; Array y ]
    ]} *)

include module type of struct
  include Language
end

include module type of struct
  include Run
end

module Affine = Affine
module Ahead = Ahead
module Along = Along
module Bits = Bits
module Bounds = Bounds
module Floats = Floats
module Maps = Maps
module Shaped = Shaped

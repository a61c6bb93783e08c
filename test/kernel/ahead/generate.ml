let () =
  let open Ahead_kernels in
  Nx_array_kernel.Ahead.compile ~kernels:[ gather; shift ]
    ~maps:[ scale; share ] Sys.argv.(1)

external compile : Language.kernel array -> Language.map array -> string -> unit
  = "nx_ml_compile_ahead"

let compile ?(kernels = []) ?(maps = []) path =
  compile (Array.of_list kernels) (Array.of_list maps) path

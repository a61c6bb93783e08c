external claims : Nx_array.Buffer.t -> int = "nx_ml_probe_claims"
external live_bytes : unit -> int = "nx_ml_probe_live_bytes"
external abi : unit -> int list = "nx_ml_probe_abi"

external simulated_gpu : bytes:int -> Nx_array.Device.t
  = "nx_ml_probe_simulated_gpu"

external gpu_fault : Nx_array.Device.t -> unit = "nx_ml_probe_gpu_fault"

external enumerations : unit -> (string * (string * int) list) list
  = "nx_ml_probe_enumerations"

external claims : Nx_array.Buffer.t -> int = "nx_ml_probe_claims"
external live_bytes : unit -> int = "nx_ml_probe_live_bytes"
external abi : unit -> int list = "nx_ml_probe_abi"

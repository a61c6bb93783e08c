external hold : Scope.t -> Buffer.t array -> unit = "nx_ml_claim_shared"
external lend : Scope.t -> Buffer.t -> Buffer.t option = "nx_ml_claim_exclusive"

let shared buffers f =
  Scope.run (fun scope ->
      hold scope (Array.of_list buffers);
      f ())

let exclusive buffer f =
  Scope.run (fun scope -> Option.map f (lend scope buffer))

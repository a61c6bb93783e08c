let from_small f = Effect.Deep.try_with f () { effc = (fun _ -> None) }

let break =
  let rec descend = function
    | 0 -> raise Sys.Break
    | depth -> 1 + descend (depth - 1)
  in
  Sys.Signal_handle (fun _ -> ignore (descend 10_000))

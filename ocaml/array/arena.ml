type t

exception Full of { wanted : int; available : int }

external start : Scope.t -> Device.t -> int -> t = "nx_ml_arena_begin"

external take :
  t ->
  int ->
  ('v, 's) Dtype.t ->
  int array ->
  ('v, 's) Strided.t option * int * int = "nx_ml_arena_create"

external available : t -> int = "nx_ml_arena_available"

let with_ ?(device = Device.host) ~bytes f =
  Scope.run (fun scope -> f (start scope device bytes))

let create ?(align = 64) arena dtype shape =
  match take arena align dtype shape with
  | Some a, _, _ -> a
  | None, wanted, available -> raise (Full { wanted; available })

let () =
  Printexc.register_printer (function
    | Full { wanted; available } ->
        Some
          (Printf.sprintf "Nx_array.Arena.Full: wanted %d bytes, %d available"
             wanted available)
    | _ -> None)

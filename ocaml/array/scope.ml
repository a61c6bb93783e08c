type t

external create : unit -> t = "nx_ml_scope_begin"
external close : t -> unit = "nx_ml_scope_end"

(* Not [Fun.protect]: it allocates and calls before its clean-up, and a signal
   handler that raises there skips it. *)
let run f =
  let scope = create () in
  match f scope with
  | result ->
      close scope;
      result
  | exception exn ->
      close scope;
      raise exn

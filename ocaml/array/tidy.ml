type t

external create : unit -> t = "nx_ml_tidy_create"
external enter : t -> unit = "nx_ml_tidy_enter"
external leave : t -> unit = "nx_ml_tidy_leave"
external finish : t -> Strided.any array -> unit = "nx_ml_tidy_end"
external take_out : _ Strided.t -> unit = "nx_ml_keep"

(* Passes each effect on, with the thread out of the scope meanwhile. The
   continuation may be resumed on another thread. Nothing here allocates outside
   the inner [match], so a signal handler's exception reaches [body]. *)
let suspending scope body =
  try body ()
  with effect performed, rest -> (
    match
      leave scope;
      Effect.perform performed
    with
    | answer ->
        enter scope;
        Effect.Deep.continue rest answer
    | exception exn ->
        enter scope;
        Effect.Deep.discontinue rest exn)

(* Not [Fun.protect], for the reason in [Scope.run]. *)
let tidy_with arrays f =
  let scope = create () in
  let body () =
    let result = f () in
    (result, Array.of_list (arrays result))
  in
  match
    enter scope;
    suspending scope body
  with
  | result, spared ->
      finish scope spared;
      result
  | exception exn ->
      finish scope [||];
      raise exn

let tidy f = tidy_with (fun array -> [ Strided.Any array ]) f
let tidy_all f = tidy_with (fun _ -> []) f

let keep array =
  take_out array;
  array

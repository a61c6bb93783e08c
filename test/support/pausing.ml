type _ Effect.t += Pause : unit Effect.t

let paused f : (unit, unit) Effect.Deep.continuation =
  let rest = ref None in
  (try f (fun () -> Effect.perform Pause)
   with effect Pause, k -> rest := Some (k : (unit, unit) continuation));
  Option.get !rest

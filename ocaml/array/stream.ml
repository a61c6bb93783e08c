(* A pass whose chunks have these two array types. *)
type ('src, 'dst) pass

external start :
  Scope.t ->
  int * int * Device.t ->
  ('v, 's) Strided.t ->
  ('w, 'r) Strided.t option ->
  updates:bool ->
  (('v, 's) Strided.t, ('w, 'r) Strided.t) pass * int = "nx_ml_stream_begin"

external advance : _ pass -> chunk:int -> member:int -> bool
  = "nx_ml_stream_advance"

external share :
  Scope.t ->
  ('src, 'dst) pass ->
  chunk:int ->
  member:int ->
  (int * 'src * 'dst) option = "nx_ml_stream_share"

external stop : _ pass -> unit = "nx_ml_stream_stop"

let serve pass f member =
  let rec from chunk =
    if advance pass ~chunk ~member then (
      Scope.run (fun scope ->
          match share scope pass ~chunk ~member with
          | Some (first, src, dst) -> f ~first ~src ~dst
          | None -> ());
      from (chunk + 1))
  in
  try from 0
  with exn ->
    stop pass;
    raise exn

(* A handler that raised in a new domain before [serve] began would leave the
   team waiting for it, and one that raised in [Domain.spawn] or [Domain.join]
   would lose a domain. Domains inherit the mask, so members run no handler. *)
let without_signals f =
  let mask = Thread.sigmask SIG_BLOCK (List.init 64 succ) in
  let restore () = ignore (Thread.sigmask SIG_SETMASK mask : int list) in
  match f () with
  | result ->
      restore ();
      result
  | exception exn ->
      restore ();
      raise exn

let serve_as_team pass f members =
  let others = ref [] in
  try
    without_signals (fun () ->
        for member = 1 to members - 1 do
          others := Domain.spawn (fun () -> serve pass f member) :: !others
        done);
    serve pass f 0;
    without_signals (fun () -> List.iter Domain.join (List.rev !others))
  with exn ->
    stop pass;
    let trace = Printexc.get_raw_backtrace () in
    let join domain = try Domain.join domain with _ -> () in
    without_signals (fun () -> List.iter join !others);
    Printexc.raise_with_backtrace exn trace

let run ?(chunk_bytes = 4 lsl 20) ?(team = 1) ?(device = Device.host) ~updates
    src dst f =
  Scope.run (fun scope ->
      match start scope (chunk_bytes, team, device) src dst ~updates with
      | pass, 1 -> serve pass f 0
      | pass, members -> serve_as_team pass f members)

let over_one ~updates ?chunk_bytes ?team ?device a f =
  run ?chunk_bytes ?team ?device ~updates a None (fun ~first ~src ~dst:_ ->
      f ~first src)

let iter ?chunk_bytes = over_one ~updates:false ?chunk_bytes
let update ?chunk_bytes = over_one ~updates:true ?chunk_bytes

let map ?chunk_bytes ?team ?device ~src ~dst f =
  run ?chunk_bytes ?team ?device ~updates:false src (Some dst) f

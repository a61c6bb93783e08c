(* The device under test, and how cases are registered for it. *)

module Device = Nx_array.Device

let kind = Option.value (Sys.getenv_opt "NX_TEST_DEVICE") ~default:"simulated"

(* Two hundred arrays of this size are more than the device holds. *)
let large_bytes = if kind = "cuda" then 1 lsl 30 else 1 lsl 22

let device =
  match kind with
  | "host" -> Device.host
  | "simulated" -> Probe.simulated_gpu ~bytes:(100 * large_bytes)
  | "cuda" -> Device.cuda 0
  | other ->
      invalid_arg ("NX_TEST_DEVICE is simulated, host or cuda, not " ^ other)

let is_gpu = not (Device.equal device Device.host)
let is_quick = Sys.getenv_opt "NX_TEST_QUICK" = Some "1"

(* "1/4" asks for the second quarter of the cases. *)
let share, shares =
  let text = Option.value (Sys.getenv_opt "NX_TEST_SHARE") ~default:"0/1" in
  Scanf.sscanf text "%d/%d" (fun share shares -> (share, shares))

(* A case is seeded by its name, so that it can be run alone. *)
let always name f =
  let hash = Hashtbl.hash name in
  if hash mod shares = share then
    Check.test name (fun () -> f (Random.State.make [| hash |]))

let sampled name f =
  if (not is_quick) || Hashtbl.hash name mod 7 = 0 then always name f

let on_gpu name f = if is_gpu then always name f
let on_gpu_unless_quick name f = if not is_quick then on_gpu name f

(* The device under test, and how cases are registered for it. *)

module Device = Nx_array.Device

let device =
  match Sys.getenv_opt "NX_TEST_DEVICE" with
  | None | Some "host" -> Device.host
  | Some "cuda" -> Device.cuda 0
  | Some other -> invalid_arg ("NX_TEST_DEVICE is host or cuda, not " ^ other)

let is_gpu = Device.cuda_index device <> None
let is_quick = Sys.getenv_opt "NX_TEST_QUICK" = Some "1"

(* A case is seeded by its name, so that it can be run alone. *)
let always name f =
  Check.test name (fun () -> f (Random.State.make [| Hashtbl.hash name |]))

let sampled name f =
  if (not is_quick) || Hashtbl.hash name mod 7 = 0 then always name f

let on_gpu name f = if is_gpu then always name f
let on_gpu_unless_quick name f = if not is_quick then on_gpu name f

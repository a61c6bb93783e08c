type answer =
  | Done
  | Declined
  | Wrong_dtype
  | Dead_buffer
  | Off_host
  | Held_exclusive
  | Read_only
  | Repeated_elements
  | Overlapping
  | Shape_mismatch

exception Refused of { name : string; answer : answer; message : string }
exception Lost of string
exception Bad_file of { path : string; reason : string }

(* Released versions of the crate nx-array look these names up too. *)
let () =
  List.iter
    (fun (name, exn) -> Callback.register_exception ("nx_array." ^ name) exn)
    [
      ("Refused", Refused { name = ""; answer = Declined; message = "" });
      ("Lost", Lost "");
      ("Bad_file", Bad_file { path = ""; reason = "" });
      ("Invalid_argument", Invalid_argument "");
      ("Sys_error", Sys_error "");
      ("Failure", Failure "");
      ("Out_of_memory", Out_of_memory);
    ];
  Callback.register "nx_array.collect" (fun () -> Gc.full_major ());
  Printexc.register_printer (function
    | Refused { message; _ } -> Some ("Nx_array.Refused: " ^ message)
    | Lost message -> Some ("Nx_array.Lost: " ^ message)
    | Bad_file { path; reason } ->
        Some (Printf.sprintf "Nx_array.Bad_file: %s: %s" path reason)
    | _ -> None)

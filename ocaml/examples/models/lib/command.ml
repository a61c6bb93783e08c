module Nx = Nx_array

let positive target =
  Arg.Int
    (fun n ->
      if n > 0 then target := n
      else raise (Arg.Bad (Printf.sprintf "%d is not positive" n)))

let run ~usage options main =
  let on_gpu = ref false and given = ref [] in
  let add argument = given := argument :: !given in
  let options =
    Arg.align
      (options
      @ [
          ("--gpu", Arg.Set on_gpu, " Compute on the first GPU");
          ("--", Arg.Rest add, " Take what follows as it is, dashes and all");
        ])
  in
  Arg.parse options add usage;
  let fail message =
    let name = Filename.(remove_extension (basename Sys.executable_name)) in
    prerr_endline (name ^ ": " ^ message);
    (* If writing was the fault, flushing again at the exit would raise. *)
    close_out_noerr stdout;
    exit 1
  in
  match !given with
  | [ input; folder ] -> (
      try
        main Nx.Device.(if !on_gpu then cuda 0 else host) folder input;
        flush stdout
      with
      | Nx.Bad_file { path; reason } -> fail (path ^ ": " ^ reason)
      | Failure why | Sys_error why | Invalid_argument why | Nx.Lost why ->
          fail why
      | Nx.Refused { answer = Shape_mismatch; message; _ } ->
          fail ("the weights do not fit config.json: " ^ message)
      | Out_of_memory -> fail "out of memory")
  | _ ->
      Arg.usage options usage;
      exit 2

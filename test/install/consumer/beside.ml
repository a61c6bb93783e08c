(* Three Rust archives in one program, each with its own table of roots. *)

external keep_during : (unit -> unit) -> string = "neighbour_keep_during"

let () =
  let x = Nx_array.full Float32 [| 3 |] 1. in
  let kept =
    keep_during (fun () ->
        Starter.axpy ~out:x 2. x x;
        Gc.compact ())
  in
  assert (kept = "kept" && Nx_array.to_array x = [| 3.; 3.; 3. |]);
  match keep_during (fun () -> raise Exit) with
  | _ -> assert false
  | exception Failure _ -> print_endline "works"

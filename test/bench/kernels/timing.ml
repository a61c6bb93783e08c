(* Racing contestants, and printing the outcome. *)

(* The arguments are "cuda" for a GPU, and then the peer's command. *)
let is_host, peer_command =
  match List.tl (Array.to_list Sys.argv) with
  | "cuda" :: command -> (false, command)
  | command -> (true, command)

let device = Nx_array.Device.(if is_host then host else cuda 0)

(* A GPU runs its kernels in order, so this waits for them all. *)
let finish () =
  if not is_host then
    let mark = Nx_array.full ~device Int32 [| 1 |] 1l in
    ignore (Nx_array.to_device Nx_array.Device.host mark)

let timed f () =
  finish ();
  let start = Unix.gettimeofday () in
  f ();
  finish ();
  Unix.gettimeofday () -. start

(* The least time of each, over rounds that take them in turn. *)
let race contestants =
  let round best =
    List.map2 (fun time run -> min time (run ())) best contestants
  in
  List.fold_left
    (fun best () -> round best)
    (List.map (fun _ -> infinity) contestants)
    (List.init 15 ignore)

let check name holds = if not holds then failwith (name ^ ": wrong result")

let row case ours against theirs =
  let show s =
    if s < 1e-4 then Printf.sprintf "%.2f us" (s *. 1e6)
    else Printf.sprintf "%.2f ms" (s *. 1e3)
  in
  Printf.printf "%-36s %9s  %-14s %9s %6.2f\n%!" case (show ours) against
    (show theirs) (ours /. theirs)

let sample shape seed =
  let period =
    Nx_array.init Float32 [| 4099 |] (fun i -> sin (float (seed * i.(0))))
  in
  let count = Array.fold_left ( * ) 1 shape in
  Nx_array.broadcast [| (count / 4099) + 1; 4099 |] period
  |> Nx_array.copy |> Nx_array.reshape [| -1 |]
  |> Nx_array.slice ~axis:0 ~stop:count
  |> Nx_array.reshape shape

let peer =
  lazy
    (match peer_command with
    | [] -> None
    | python :: _ as command ->
        Some (Unix.open_process_args python (Array.of_list command)))

(* A contestant for each of the peer's questions, if there is a peer. *)
let numpy questions =
  match Lazy.force peer with
  | None -> []
  | Some (answers, channel) ->
      let ask question () =
        Printf.fprintf channel "%s\n%!" question;
        float_of_string (input_line answers)
      in
      List.map ask questions

(* A short call is timed as a share of several. *)
let repeated ~elements f () =
  let calls = if is_host then max 1 (4_000_000 / elements) else 50 in
  f ();
  timed (fun () -> for _ = 1 to calls do f () done) () /. float calls

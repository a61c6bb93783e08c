(* Ctrl-C during each kind of wait. A benchmark measures how soon it ends. *)

module Nx = Nx_array

let from_c read a =
  match read [| Nx.Any a |] with C_services.Raised exn -> raise exn | _ -> ()

let waits folder =
  [
    ("get", fun a -> ignore (Nx.get a [| 0 |]));
    ("set", fun a -> Nx.set a [| 0 |] 9);
    ("to_array", fun a -> ignore (Nx.to_array a));
    ("copy", fun a -> ignore (Nx.copy a));
    ("transfer", fun dst -> Nx.transfer ~src:(Nx.zeros Int16 [| 4 |]) ~dst);
    ("add", fun a -> ignore (Nx.Ops.add ~out:a a a));
    ( "concat",
      fun a -> ignore (Nx.Ops.concat ~axis:0 (List.init 40 (Fun.const a))) );
    ("to_bigarray", fun a -> ignore (Nx.to_bigarray Int16_signed a));
    ("Buffer.wait", fun a -> Nx.Buffer.wait (Nx.buffer a) Read);
    ("Buffer.to_string", fun a -> ignore (Nx.Buffer.to_string (Nx.buffer a)));
    ("Atomic.with_", fun a -> Nx.Atomic.with_ a ignore);
    ("Work.start", fun a -> ignore (Nx.Work.start ~written:[ Any a ] ~read:[]));
    ( "Safetensors.save",
      fun a ->
        Nx.Safetensors.save (Filename.concat folder "a") [ ("a", Any a) ] );
    ("a C kernel", from_c C_services.try_read);
  ]

(* Another process sends it, as a terminal does, soon after the result is
   closed. *)
let prepare_ctrl_c () =
  let script = Printf.sprintf "read _; sleep 0.03; kill -INT %d" in
  let command = [| "sh"; "-c"; script (Unix.getpid ()) |] in
  let input, trigger = Unix.pipe ~cloexec:true () in
  ignore (Unix.create_process "sh" command input Unix.stdout Unix.stderr);
  Unix.close input;
  trigger

let interrupts_every_wait () =
  Check.with_folder @@ fun folder ->
  let check (name, wait) =
    let a = Nx.full Int16 [| 4 |] 7 in
    let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
    let trigger = prepare_ctrl_c () in
    (try
       Unix.close trigger;
       Growing_stack.from_small (fun () -> wait a);
       Check.fail "%s did not wait" name
     with Sys.Break -> ignore (Unix.wait ()));
    Nx.Work.finish work;
    Check.unclaimed a;
    Check.ints ~expected:[| 7; 7; 7; 7 |] (Nx.to_array a)
  in
  List.iter check (waits folder);
  Check.that "no file is left" (Sys.readdir folder = [||])

let () =
  Sys.catch_break true;
  ignore (Unix.alarm 120);
  Check.test "Ctrl-C ends any wait, which has changed nothing"
    interrupts_every_wait;
  Check.test "the library's own threads do not swallow it" (fun () ->
      Nx.set_threads 4;
      Nx.Buffer.free (Nx.buffer (Nx.full Uint8 [| 1 lsl 24 |] 1));
      interrupts_every_wait ());
  Check.test "its handler may outgrow the stack" (fun () ->
      Sys.set_signal Sys.sigint Growing_stack.break;
      interrupts_every_wait ())

let () =
  Check.test "a handler may use the library, and end the work" @@ fun () ->
  let a = Nx.zeros Int16 [| 4 |] in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  let finish _ =
    Nx.Ops.fill (Nx.Work.view work a) 3;
    Nx.Buffer.free (Nx.buffer a);
    Nx.Work.finish work;
    Gc.compact ()
  in
  Sys.set_signal Sys.sigusr1 (Signal_handle finish);
  let once_it_waits () =
    while Probe.claims (Nx.buffer a) < 2 do
      Thread.delay 0.001
    done;
    Unix.kill (Unix.getpid ()) Sys.sigusr1
  in
  let sender = Thread.create once_it_waits () in
  Check.ints ~expected:[| 3; 3; 3; 3 |] (Nx.to_array a);
  Thread.join sender

let () = Check.run ()

external now : unit -> int = "clock_nanoseconds" [@@noalloc]

let time f =
  let start = now () in
  f ();
  float (now () - start)

let percentile p samples =
  let sorted = Array.of_list (List.sort Float.compare samples) in
  sorted.((Array.length sorted - 1) * p / 100)

/** Runs Copybara once for each argument, whose lines are a command line, since starting Java is slow. */
public class Batch extends com.google.copybara.Main {
  public static void main(String[] commands) {
    for (String command : commands) {
      System.out.println("exit " + new Batch().run(command.split("\n")).getCode());
    }
    System.exit(0);
  }
}
